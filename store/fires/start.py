"""Grants attempts, renews their leases, and takes back those that did not run.

No statement here waits for a row: a busy one is answered with `again`.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from ...domain.firing.lanes import lane_of
from ...domain.wire import Claim, Release, Start
from ..database import Database, Session, columns
from ..jobs.stored import lock_free_jobs
from ..limits import LimitKey, limit_states, lock_free_limits, log_starts
from .claim import CLAIMS, locking_claims, still_leased, unclaim
from .finish import drop_fires
from .waiting import gate, recall

Denial = Literal["refused", "again", "stop"]

# A claim, and the position of the request that asks for it.
_Ask = tuple[str, datetime, int, int]

# A lane's key ends in a space if it has no limit.
_GRANTABLE = "started_at IS NULL AND coalesce(start_by > now(), true) AND ($8 OR lane LIKE '% ')"

_START = f"""
UPDATE fires SET started_at = statement_timestamp(), attempts = attempts + 1,
    token = ($5::bigint[])[c.request + 1], worker_id = ($6::text[])[c.request + 1],
    lease = ($7::float8[])[c.request + 1],
    lease_until = statement_timestamp() + ($7::float8[])[c.request + 1] * interval '1s'
FROM unnest($1::uuid[], $2::timestamptz[], $3::bigint[], $4::integer[])
        AS c (job_id, scheduled_for, fence, request),
    {locking_claims(_GRANTABLE)} f
WHERE fires.ctid = f.ctid
RETURNING c.fence, c.request, lane,
    CASE WHEN attempts = 1 THEN date_part('epoch', started_at - due_at) END
"""


async def start(db: Database, requests: Sequence[Start]) -> list[dict[int, Denial]]:
    """For each request, the fences that are not granted."""
    asks = [(*claim, n) for n, request in enumerate(requests) for claim in request.claims]
    denials: list[dict[int, Denial]] = [{} for _ in requests]
    limited: dict[LimitKey, list[_Ask]] = {}
    async with db.session() as session:
        rest = await _grant(session, requests, asks, limited=False)
        current = await still_leased(session, [ask[:3] for ask in rest])
        repeated, too_late = [], []
        for ask in rest:
            fence, n = ask[2:]
            row = current.get(fence)
            if row is None or (row["started"] and row["token"] != requests[n].token):
                denials[n][fence] = "refused"
            elif row["started"] and row["notice"]:
                denials[n][fence] = "stop"
            elif row["started"]:
                repeated.append(ask)
            elif row["too_late"]:
                too_late.append(ask[:3])
                denials[n][fence] = "again"
            elif (lane := lane_of(row["lane"])).limit:
                limited.setdefault((lane.tenant, lane.limit), []).append(ask)
            else:
                denials[n][fence] = "again"
        await unclaim(session, too_late)
        lapsed = await renew(session, [ask[:3] for ask in repeated])
        for *_, fence, n in repeated:
            if fence in lapsed:
                denials[n][fence] = lapsed[fence]
    if limited:
        async with db.transaction() as session:
            for (*_, fence, n), denial in await _start_limited(session, requests, limited):
                denials[n][fence] = denial
    return denials


async def _grant(
    session: Session, requests: Sequence[Start], asks: list[_Ask], *, limited: bool
) -> list[_Ask]:
    """Starts what can start, and gives the rest."""
    rows = await session.fetch(
        _START,
        *columns(asks, 4),
        *columns([(request.token, request.worker_id, request.lease) for request in requests], 3),
        limited,
    )
    tallies = session.tallies
    for _, _, lane, lateness in rows:
        tallies[lane].count_start(lateness)
    if len(rows) == len(asks):
        return []
    granted = {row[:2] for row in rows}
    return [ask for ask in asks if ask[2:] not in granted]


async def _start_limited(
    session: Session, requests: Sequence[Start], waiting: dict[LimitKey, list[_Ask]]
) -> list[tuple[_Ask, Denial]]:
    locked = await lock_free_limits(session, waiting)
    now, states = await limit_states(session, waiting)
    again: list[_Ask] = []
    excess: list[_Ask] = []
    for key, asks in waiting.items():
        state = states.get(key)  # None once the limit has been deleted
        if state and key not in locked:
            again += asks
            continue
        room = state.room(now) if state else len(asks)
        excess += asks[room:]
        if room:
            rest = await _grant(session, requests, asks[:room], limited=True)
            again += rest
            if state and state.rate and (started := len(asks[:room]) - len(rest)):
                at = await session.fetchval("SELECT statement_timestamp()")
                await log_starts(session, key, state.starts_after(at, started))
    returned = await unclaim(session, [ask[:3] for ask in excess])
    return [(ask, "refused" if ask[2] in returned else "again") for ask in again + excess]


async def renew(session: Session, claims: Sequence[Claim]) -> dict[int, Denial]:
    """Extends the leases of running fires. Gives the fences that are lost, busy or aborted."""
    if not claims:
        return {}
    rows = await session.fetch(
        f"""UPDATE fires SET lease_until = now() + lease * interval '1s'
        FROM {CLAIMS}, {locking_claims("started_at IS NOT NULL")} f
        WHERE fires.ctid = f.ctid RETURNING c.fence, notice = 'aborted'""",
        *columns(claims, 3),
    )
    renewed = {fence for fence, _ in rows}
    stops: dict[int, Denial] = {fence: "stop" for fence, aborted in rows if aborted}
    return stops | await denials_of(session, [claim for claim in claims if claim[2] not in renewed])


async def release(session: Session, request: Release) -> dict[int, Denial]:
    """Puts fires back as if they had never been claimed."""
    locked = await lock_free_jobs(session, {job_id for job_id, _, _ in request.claims})
    claims = [claim for claim in request.claims if claim[0] in locked]
    before = await still_leased(session, claims)
    returned = await unclaim(session, claims, request.token, request.delay)
    # Jobs that changed while these fires counted as running have yet to have their say.
    noticed = [claim for claim in claims if claim[2] in returned and before[claim[2]]["notice"]]
    if noticed:
        job_ids = {job_id for job_id, _, _ in noticed}
        await recall(session, job_ids)
        dropped = [claim[:2] for claim in noticed if before[claim[2]]["notice"] != "changed"]
        await drop_fires(session, dropped, "the job was cancelled or rescheduled")
        await gate(session, job_ids)
    return await denials_of(
        session,
        [claim for claim in request.claims if claim[2] not in returned],
        token=request.token,
    )


async def denials_of(
    session: Session, claims: Sequence[Claim], token: int | None = None
) -> dict[int, Denial]:
    """Why nothing was done about these claims. With `token`, others' attempts are refused."""
    current = await still_leased(session, claims)
    mine = {
        fence for fence, row in current.items() if token is None or row["token"] in (None, token)
    }
    return {fence: "again" if fence in mine else "refused" for _, _, fence in claims}
