"""Claims due fires under new fences, describes them for executors, and takes claims back."""

import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Raw, Struct

from ...domain.firing.lanes import lane_of
from ...domain.wire import Claim, Fire, Webhook
from ..alerts import Incident, note_incidents
from ..database import Database
from ..jobs.definitions import UNREADABLE, read_body, read_headers, read_payload
from ..session import Session
from ..statements import column, columns, listed, statements_of

SQL = statements_of(__file__)
log = logging.getLogger(__name__)

# A claim that has not started after this many seconds is published again, then at doubling gaps.
CLAIM_LEASE = 3.0
LONGEST_CLAIM_LEASE = 30.0
# Seconds until a fire whose job cannot be read or carried is claimed again.
REST = 60.0

_LARGE_AT_ONCE = 16


class Claimed(Claim, gc=False):
    """A claim, with what an executor needs of its job."""

    lane: str
    due_at: datetime
    attempts: int
    losses: int
    payload: bytes | None  # None if it is large
    timeout: float
    target: str | None
    method: str
    headers: str | None
    traceparent: str | None
    payload_is_body: bool
    signing_secret: str | None
    last_attempt: bool  # what `retry_delay` would say of a failure, foretold in SQL


class Lease(Struct, gc=False):
    fence: int
    lane: str
    token: int | None
    notice: Literal["changed", "dropped", "aborted"] | None
    started: bool
    barred: bool  # by the job's deadline, or by a hold


async def claim(
    session: Session, wanted: Mapping[str, int], since: Mapping[str, datetime]
) -> list[Claimed]:
    """Leases up to so many due fires in each lane that is not held. Gives them in that order.

    Each lane is read from its time in `since`, to spare the walk over dead index entries.
    """
    claimed = await session.rows(
        SQL["claim"],
        Claimed,
        lanes=listed(wanted),
        since=listed([since[lane] for lane in wanted]),
        most=listed(wanted.values()),
        lease=CLAIM_LEASE,
    )
    for lane, count in Counter([fire.lane for fire in claimed]).items():
        session.news.count_leased(lane, count)
    return claimed


async def describe(
    db: Database, claimed: Sequence[Claimed]
) -> AsyncIterator[dict[str, list[Fire]]]:
    """Claimed fires as messages carry them, by task, in parts of bounded size."""
    yield await _fires(db, ((row, row.payload) for row in claimed if row.payload is not None))
    large = [row for row in claimed if row.payload is None]
    for start in range(0, len(large), _LARGE_AT_ONCE):
        part = large[start : start + _LARGE_AT_ONCE]
        async with db.session() as session:
            rows = await session.records(SQL["large_payloads"], job_ids=[c.job_id for c in part])
        payloads = {row["id"]: row["payload"] for row in rows}
        yield await _fires(db, ((c, payloads[c.job_id]) for c in part if c.job_id in payloads))


async def _fires(db: Database, claimed: Iterable[tuple[Claimed, bytes]]) -> dict[str, list[Fire]]:
    fires: defaultdict[str, list[Fire]] = defaultdict(list)
    unreadable: list[tuple[Claimed, str]] = []
    for row, payload in claimed:
        lane, webhook = lane_of(row.lane), None
        try:
            if row.target:
                headers = read_headers(row.headers) or None
                webhook = Webhook(
                    row.target, row.method, headers, row.payload_is_body, row.signing_secret
                )
            (read_body if row.payload_is_body else read_payload)(payload)
        except UNREADABLE as error:
            unreadable.append((row, f"its stored headers or payload cannot be read: {error}"))
            continue
        fires[lane.task].append(
            Fire(
                job_id=row.job_id,
                scheduled_for=row.scheduled_for,
                fence=row.fence,
                attempt=row.attempts + 1,
                losses=row.losses,
                tenant=lane.tenant,
                timeout=row.timeout,
                payload=Raw(payload),
                due_at=row.due_at,
                webhook=webhook,
                created_by=row.traceparent,
                last_attempt=row.last_attempt,
            )
        )
    if unreadable:
        async with db.transaction() as session:
            await set_aside(session, unreadable)
            for row, _ in unreadable:
                session.tally(row.lane).unreadable += 1
    return fires


async def set_aside(session: Session, fires: Sequence[tuple[Claimed | Fire, str]]) -> None:
    """Puts claimed fires back for a while, each with the reason why it cannot be sent."""
    first, why = fires[0]
    log.error("%d fires are left waiting, such as of job %s: %s", len(fires), first.job_id, why)
    # A fire that is set aside never looks overdue, so alerts are told of it here, the first time.
    incidents = [
        Incident(fire.job_id, "late", why)
        for fire, why in fires
        if (fire.due_at - fire.scheduled_for).total_seconds() < REST
    ]
    claims = [Claim(fire.job_id, fire.scheduled_for, fire.fence) for fire, _ in fires]
    await unclaim(session, claims, delay=REST)
    await note_incidents(session, incidents)


async def unclaim(
    session: Session, claims: Sequence[Claim], token: int | None = None, delay: float = 0.0
) -> set[int]:
    """Puts claimed fires back, and says which. With `token`, also those started under it."""
    if not claims:
        return set()
    rows = await session.records(SQL["unclaim"], **columns(claims, Claim), token=token, delay=delay)
    for row in rows:
        session.news.hint(row["lane"], row["due_at"])
        session.news.count_leased(row["lane"], -1)
    return {row["fence"] for row in rows}


async def still_leased(session: Session, claims: Sequence[Claim]) -> dict[int, Lease]:
    """The leases of the claims whose fence is current, by fence."""
    if not claims:
        return {}
    job_ids, fences = listed(column(claims, "job_id")), listed(column(claims, "fence"))
    leases = await session.rows(SQL["still_leased"], Lease, job_ids=job_ids, fences=fences)
    return {lease.fence: lease for lease in leases}
