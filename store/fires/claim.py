"""Claims due fires under new fences, and takes back or repeats claims that lead nowhere."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from datetime import datetime

from asyncpg import Record
from msgspec import Raw, json

from ...domain.firing.lanes import lane_of
from ...domain.wire import Claim, Fire, Webhook
from ..database import Database, Session, columns
from .lanes import NOT_EXPIRED

# A claim that has not started after this many seconds is published again, then at doubling gaps.
CLAIM_LEASE = 3.0
LONGEST_CLAIM_LEASE = 30.0

_SMALL_PAYLOAD = 8192
_LARGE_AT_ONCE = 16


def _with_jobs(update: str) -> str:
    """The fires that an update has leased, each with what an executor needs of its job.

    That is current: an edit rewrites all the fires of its job, and a row that was rewritten after
    the statement began is out of its sight at the new address. A later edit voids the claim.
    """
    return f"""WITH leased AS ({update}
        RETURNING lane, due_at, scheduled_for, job_id, fence, attempts, losses, start_by)
    SELECT lane, due_at, scheduled_for, job_id::text, fence, attempts, losses, j.*,
        coalesce(start_by <= now(), false) AS too_late
    FROM leased, LATERAL (
        SELECT CASE WHEN octet_length(payload) <= {_SMALL_PAYLOAD} THEN payload END,
            date_part('epoch', timeout), target, method, headers, traceparent
        FROM jobs WHERE id = leased.job_id LIMIT 1) j
    ORDER BY lane, due_at, scheduled_for"""


_CLAIM = _with_jobs(f"""
UPDATE fires SET state = 'leased', fence = nextval('fences'),
    lease = {CLAIM_LEASE}, lease_until = now() + interval '{CLAIM_LEASE} seconds'
WHERE ctid = ANY (ARRAY(
    SELECT f.ctid
    FROM unnest($1::text[], $2::timestamptz[], $3::integer[]) AS wanted (lane, since, most),
    LATERAL (
        SELECT ctid FROM fires
        WHERE state = 'pending' AND lane = wanted.lane AND due_at BETWEEN wanted.since AND now()
          AND bucket BETWEEN $4 AND $5 AND {NOT_EXPIRED}
        ORDER BY due_at LIMIT wanted.most FOR UPDATE SKIP LOCKED) f))
""")


def locking_claims(condition: str = "true") -> str:
    """A lateral subquery for the fire of the claim `c`, unless its row is busy."""
    return f"""LATERAL (
        SELECT ctid FROM fires
        WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
          AND {condition}
        FOR UPDATE SKIP LOCKED)"""


# Waiting fires of the buckets $1 to $2 that `deadline` or `catchUp` has given up.
EXPIRED = """least(missed_at, start_by) <= now() AND fence IS NULL
    AND coalesce(bucket BETWEEN $1 AND $2)"""

CLAIMS = "unnest($1::uuid[], $2::timestamptz[], $3::bigint[]) AS c (job_id, scheduled_for, fence)"


async def claim(
    session: Session, wanted: Mapping[str, int], since: Mapping[str, datetime], buckets: range
) -> list[Record]:
    """Leases up to so many due fires in each lane. Gives them by lane, oldest first.

    Each lane is read from its time in `since`, to spare the walk over dead index entries.
    """
    claimed = await session.fetch(
        _CLAIM,
        *(list(wanted), [since[lane] for lane in wanted], list(wanted.values())),
        *(buckets[0], buckets[-1]),
    )
    for lane, count in Counter([row[0] for row in claimed]).items():
        session.news.count_leased(lane, count)
    return claimed


async def describe(db: Database, claimed: Sequence[Record]) -> AsyncIterator[dict[str, list[Fire]]]:
    """Claimed fires as messages carry them, by task, in parts of bounded size."""
    yield _fires((row, payload) for row in claimed if (payload := row[7]) is not None)
    large = [row for row in claimed if row[7] is None]
    for start in range(0, len(large), _LARGE_AT_ONCE):
        part = large[start : start + _LARGE_AT_ONCE]
        async with db.session() as session:
            rows = await session.fetch(
                "SELECT id::text, payload FROM jobs WHERE id = ANY ($1::uuid[])",
                [row[3] for row in part],
            )
        payloads = {job_id: payload for job_id, payload in rows}  # noqa: C416
        yield _fires((row, payloads[row[3]]) for row in part if row[3] in payloads)


def _fires(claimed: Iterable[tuple[Record, bytes]]) -> dict[str, list[Fire]]:
    fires: defaultdict[str, list[Fire]] = defaultdict(list)
    for row, payload in claimed:
        (
            lane, due_at, scheduled_for, job_id, fence, attempts, losses,
            _, timeout, target, method, headers, traceparent, _,
        ) = row  # fmt: skip
        tenant, task, _, _ = lane_of(lane)
        webhook = target and Webhook(target, method, headers and json.decode(headers))
        fires[task].append(
            Fire(
                job_id, scheduled_for, fence, attempts + 1, losses, tenant, timeout,
                Raw(payload), due_at, webhook, traceparent,
            )
        )  # fmt: skip
    return fires


async def unclaim(
    session: Session, claims: Sequence[Claim], token: int | None = None, delay: float = 0.0
) -> set[int]:
    """Puts claimed fires back, and says which. With `token`, also those started under it."""
    if not claims:
        return set()
    rows = await session.fetch(
        f"""UPDATE fires SET state = 'pending', fence = NULL, token = NULL, started_at = NULL,
            worker_id = NULL, attempts = attempts - (started_at IS NOT NULL)::integer,
            due_at = CASE WHEN $5::float8 > 0 THEN now() + $5 * interval '1s' ELSE due_at END
        FROM {CLAIMS}, {locking_claims("(started_at IS NULL OR token = $4)")} f
        WHERE fires.ctid = f.ctid
        RETURNING c.fence, lane, due_at, bucket""",
        *columns(claims, 3),
        *(token, delay),
    )
    for _, lane, due_at, bucket in rows:
        session.news.hint(lane, due_at, bucket)
        session.news.count_leased(lane, -1)
    return {row[0] for row in rows}


async def still_leased(session: Session, claims: Sequence[Claim]) -> dict[int, Record]:
    """The rows of the claims whose fence is current, by fence."""
    if not claims:
        return {}
    rows = await session.fetch(
        f"""SELECT c.fence, f.* FROM {CLAIMS}, LATERAL (
            SELECT lane, token, notice::text, started_at IS NOT NULL AS started,
                coalesce(start_by <= now(), false) AS too_late
            FROM fires
            WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
            LIMIT 1) f""",
        *columns(claims, 3),
    )
    return {row[0]: row for row in rows}


_STALLED = """started_at IS NULL AND (lease_until < now() OR start_by <= now()
    OR split_part(lane, ' ', 2) <> ALL ($3::text[]))"""


async def find_trouble(session: Session, buckets: range, live_tasks: Collection[str]) -> Record:
    """Whether there are stalled `claims`, run-out `leases` or `expiries`. It locks nothing."""
    row = await session.fetchrow(
        f"""SELECT bool_or({_STALLED}) AS claims,
            bool_or(started_at IS NOT NULL AND lease_until < now()) AS leases,
            (SELECT true FROM fires WHERE {EXPIRED} ORDER BY least(missed_at, start_by) LIMIT 1)
                AS expiries
        FROM fires WHERE state = 'leased' AND bucket BETWEEN $1 AND $2""",
        *(buckets[0], buckets[-1], list(live_tasks)),
    )
    assert row is not None
    return row


async def hurry_claims(session: Session, buckets: range) -> None:
    """Has claims revisited now, whose gaps have grown long during an outage."""
    await session.execute(
        f"""UPDATE fires SET lease = {CLAIM_LEASE}, lease_until = now()
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM fires
            WHERE state = 'leased' AND bucket BETWEEN $1 AND $2 AND started_at IS NULL
            FOR UPDATE SKIP LOCKED))""",
        *(buckets[0], buckets[-1]),
    )


async def revisit_claims(
    session: Session, buckets: range, live_tasks: Collection[str], most: int
) -> list[Record]:
    """Deals with claims that have not started in time, and gives those to publish again.

    They keep their fence: a new one would void the message that waits in a slow queue.
    """
    rows = await session.fetch(
        _with_jobs(f"""UPDATE fires SET lease = least(lease * 2, {LONGEST_CLAIM_LEASE}),
            lease_until = now() + lease * interval '1s'
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM fires
            WHERE state = 'leased' AND bucket BETWEEN $1 AND $2 AND {_STALLED}
            LIMIT $4 FOR UPDATE SKIP LOCKED))"""),
        *(buckets[0], buckets[-1], list(live_tasks), most),
    )
    again, hopeless = [], []
    for row in rows:
        if row["too_late"] or lane_of(row["lane"]).task not in live_tasks:
            hopeless.append((row["job_id"], row["scheduled_for"], row["fence"]))
        else:
            again.append(row)
    await unclaim(session, hopeless)
    return again
