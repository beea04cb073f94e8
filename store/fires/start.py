"""Grants attempts, renews their leases, and takes back those that did not run.

A start or a renewal never waits for a row: a busy one is answered with `again`.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ...domain.firing.endings import cancelled
from ...domain.firing.lanes import lane_of
from ...domain.wire import Claim, Held, Release, Start
from ..database import Database
from ..jobs.stored import lock_free_jobs
from ..session import Session
from ..statements import column, columns, statements_of
from .allowance import allowance_of, lock_free_limits, log_starts
from .claim import still_leased, unclaim
from .edit import recall
from .record import record
from .waiting import gate

SQL = statements_of(__file__)

Denial = Literal["refused", "again", "stop"]


class _Ask(Claim, gc=False):
    request: int  # the position of the request that asks for it


class _Grant(Struct, gc=False):
    fence: int
    request: int
    lane: str
    lateness: float | None


async def start(db: Database, requests: Sequence[Start]) -> list[dict[int, Denial]]:
    """For each request, the fences that are not granted."""
    asks = [
        _Ask(claim.job_id, claim.scheduled_for, claim.fence, n)
        for n, request in enumerate(requests)
        for claim in request.claims
    ]
    denied: list[tuple[_Ask, Denial]] = []
    limited: list[tuple[_Ask, str]] = []
    async with db.session() as session:
        rest = await _grant(session, requests, asks, limited=False)
        leases = await still_leased(session, rest)
        repeated, barred = [], []
        for ask in rest:
            lease = leases.get(ask.fence)
            if lease is None or (lease.started and lease.token != requests[ask.request].token):
                denied.append((ask, "refused"))
            elif lease.started and lease.notice:
                denied.append((ask, "stop"))
            elif lease.started:
                repeated.append(ask)
            elif lease.barred:
                barred.append(ask)
                denied.append((ask, "again"))
            elif lane_of(lease.lane).limit:
                limited.append((ask, lease.lane))
            else:
                denied.append((ask, "again"))
        await unclaim(session, barred)
        lapsed = await renew(session, repeated)
        denied += [(ask, lapsed[ask.fence]) for ask in repeated if ask.fence in lapsed]
    if limited:
        async with db.transaction() as session:
            denied += await _start_limited(session, requests, limited)
    denials: list[dict[int, Denial]] = [{} for _ in requests]
    for ask, denial in denied:
        denials[ask.request][ask.fence] = denial
    return denials


async def _grant(
    session: Session, requests: Sequence[Start], asks: list[_Ask], *, limited: bool
) -> list[_Ask]:
    """Starts what can start, and gives the rest."""
    grants = await session.rows(
        SQL["start"],
        _Grant,
        **columns(asks, _Ask),
        tokens=column(requests, "token"),
        workers=column(requests, "worker_id"),
        leases=column(requests, "lease"),
        limited=limited,
    )
    tallies = session.tallies
    for grant in grants:
        tallies[grant.lane].count_start(grant.lateness)
    if len(grants) == len(asks):
        return []
    granted = {(grant.fence, grant.request) for grant in grants}
    return [ask for ask in asks if (ask.fence, ask.request) not in granted]


async def _start_limited(
    session: Session, requests: Sequence[Start], waiting: list[tuple[_Ask, str]]
) -> list[tuple[_Ask, Denial]]:
    """Each ask comes with its lane. It takes six statements at most, however many limits."""
    lanes = {lane for _, lane in waiting}
    busy = await lock_free_limits(session, lanes)
    allowance = await allowance_of(session, lanes - busy, claims_count=False)
    again: list[_Ask] = []
    allowed: list[_Ask] = []
    excess: list[_Ask] = []
    for ask, lane in waiting:
        (again if lane in busy else allowed if allowance.take(lane, 1) else excess).append(ask)
    if allowed:
        again += (rest := await _grant(session, requests, allowed, limited=True))
        lane_by_fence = {ask.fence: lane for ask, lane in waiting}
        started = Counter([lane_by_fence[ask.fence] for ask in allowed])
        started.subtract([lane_by_fence[ask.fence] for ask in rest])
        await log_starts(session, allowance, +started)
    returned = await unclaim(session, excess)
    return [(ask, "refused" if ask.fence in returned else "again") for ask in again + excess]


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
