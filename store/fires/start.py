"""Grants attempts, renews their leases, and takes back those that did not run.

A start or a renewal never waits for a row: a busy one is answered with `again`.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ...domain.firing.endings import cancelled
from ...domain.firing.lanes import BULK_OF, lane_of
from ...domain.wire import Claim, Held, Release, Start
from ..database import Database
from ..jobs.stored import lock_free_jobs
from ..session import Session
from ..statements import column, columns, listed, statements_of
from .allowance import allowance_of, lock_free_limits, log_starts
from .claim import still_leased, unclaim
from .edit import recall
from .record import record
from .waiting import gate

SQL = statements_of(__file__)

Denial = Literal["refused", "again", "stop"]


class _Granted(Struct, gc=False):
    lane: str
    places: list[int]
    lateness: list[float]  # of those that are first attempts


class _Ask(Struct, gc=False):
    claim: Claim
    request: int  # the place, from 1, of the request that asks for it
    lane: str = ""


async def start(db: Database, requests: Sequence[Start]) -> list[dict[int, Denial]]:
    """For each request, the fences that are not granted."""
    claims = [claim for request in requests for claim in request.claims]
    askers = [n for n, request in enumerate(requests, 1) for _ in request.claims]
    async with db.session() as session:
        rest = await _grant(session, requests, claims, askers, limited=False)
        asks = [_Ask(claims[place], askers[place]) for place in rest]
        denied, limited = await _look_into(session, requests, asks)
    if limited:
        async with db.transaction() as session:
            denied += await _start_limited(session, requests, limited)
    denials: list[dict[int, Denial]] = [{} for _ in requests]
    for ask, denial in denied:
        denials[ask.request - 1][ask.claim.fence] = denial
    return denials


async def _grant(
    session: Session,
    requests: Sequence[Start],
    claims: Sequence[Claim],
    askers: Sequence[int],
    *,
    limited: bool,
) -> list[int]:
    """Starts what can start, and gives the indexes of the other claims."""
    by_lane = await session.rows(
        SQL["start"],
        _Granted,
        job_ids=listed(column(claims, "job_id")),
        fences=listed(column(claims, "fence")),
        requests=listed(askers),
        tokens=column(requests, "token"),
        workers=column(requests, "worker_id"),
        leases=column(requests, "lease"),
        limited=limited,
    )
    places: set[int] = set()
    for granted in by_lane:
        session.tally(granted.lane).count_starts(len(granted.places), granted.lateness)
        if lane_of(granted.lane).kind in BULK_OF:
            session.news.started[granted.lane] = len(granted.places)
        places.update(granted.places)
    if len(places) == len(claims):
        return []
    return [index for index in range(len(claims)) if index + 1 not in places]


async def _look_into(
    session: Session, requests: Sequence[Start], asks: Sequence[_Ask]
) -> tuple[list[tuple[_Ask, Denial]], list[_Ask]]:
    """Why these were not granted. Gives apart those that only have a limit to pass."""
    leases = await still_leased(session, [ask.claim for ask in asks])
    denied: list[tuple[_Ask, Denial]] = []
    limited, repeated, barred = [], [], []
    for ask in asks:
        lease = leases.get(ask.claim.fence)
        if lease is None or (lease.started and lease.token != requests[ask.request - 1].token):
            denied.append((ask, "refused"))
        elif lease.started and lease.notice:
            denied.append((ask, "stop"))
        elif lease.started:
            repeated.append(ask)
        elif lane_of(lease.lane).limit and not lease.barred:
            limited.append(_Ask(ask.claim, ask.request, lease.lane))
        else:
            denied.append((ask, "again"))
            if lease.barred:
                barred.append(ask.claim)
    await unclaim(session, barred)
    lapsed = await renew(session, [ask.claim for ask in repeated])
    denied += [(ask, lapsed[ask.claim.fence]) for ask in repeated if ask.claim.fence in lapsed]
    return denied, limited


async def _start_limited(
    session: Session, requests: Sequence[Start], asks: Sequence[_Ask]
) -> list[tuple[_Ask, Denial]]:
    """It takes six statements at most, however many limits there are."""
    lanes = {ask.lane for ask in asks}
    busy = await lock_free_limits(session, lanes)
    allowance = await allowance_of(session, lanes - busy, claims_count=False)
    again: list[_Ask] = []
    allowed: list[_Ask] = []
    excess: list[_Ask] = []
    for ask in asks:
        if ask.lane in busy:
            again.append(ask)
        else:
            (allowed if allowance.take(ask.lane, 1) else excess).append(ask)
    if allowed:
        claims, askers = column(allowed, "claim"), column(allowed, "request")
        rest = [allowed[n] for n in await _grant(session, requests, claims, askers, limited=True)]
        started = Counter(column(allowed, "lane")) - Counter(column(rest, "lane"))
        await log_starts(session, allowance, started)
        again += rest
    returned = await unclaim(session, [ask.claim for ask in excess])
    return [(ask, "refused" if ask.claim.fence in returned else "again") for ask in again + excess]


async def renew(session: Session, claims: Sequence[Claim]) -> dict[int, Denial]:
    """Extends the leases of running fires. Gives the fences that are lost, busy or aborted."""
    if not claims:
        return {}
    rows = await session.records(SQL["renew"], **columns(claims, Claim))
    renewed = {row["fence"] for row in rows}
    stops: dict[int, Denial] = {row["fence"]: "stop" for row in rows if row["aborted"]}
    return stops | await denials_of(session, [c for c in claims if c.fence not in renewed])


async def vouch(session: Session, worker_id: str, most: int) -> list[Held]:
    """Extends all of an executor's leases. Gives the first `most` of its attempts."""
    return await session.rows(SQL["vouch"], Held, worker_id=worker_id, most=most)


async def release(session: Session, request: Release) -> dict[int, Denial]:
    """Puts fires back as if they had never been claimed."""
    locked = await lock_free_jobs(session, {claim.job_id for claim in request.claims})
    claims = [claim for claim in request.claims if claim.job_id in locked]
    before = await still_leased(session, claims)
    returned = await unclaim(session, claims, request.token, request.delay)
    # Jobs that changed while these fires counted as running have yet to have their say.
    if noticed := [c for c in claims if c.fence in returned and before[c.fence].notice]:
        job_ids = {claim.job_id for claim in noticed}
        await recall(session, job_ids)
        why = "the job was cancelled or rescheduled"
        dropped = [claim for claim in noticed if before[claim.fence].notice != "changed"]
        await record(session, [cancelled(c.job_id, c.scheduled_for, why) for c in dropped])
        await gate(session, job_ids)
    rest = [claim for claim in request.claims if claim.fence not in returned]
    return await denials_of(session, rest, token=request.token)


async def denials_of(
    session: Session, claims: Sequence[Claim], token: int | None = None
) -> dict[int, Denial]:
    """Why nothing was done about these claims. With `token`, others' attempts are refused."""
    leases = (await still_leased(session, claims)).values()
    mine = {lease.fence for lease in leases if token is None or lease.token in (None, token)}
    return {claim.fence: "again" if claim.fence in mine else "refused" for claim in claims}
