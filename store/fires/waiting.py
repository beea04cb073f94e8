"""Adds a job's fires, and decides which of them may be claimed.

A statement that finds fires by job never names `state` as a plain condition. If it did, stale
statistics could send the planner through `fires_by_lane`, once for each row of a batch.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from ...domain.ids import bucket_of
from ...domain.jobs.definition import Definition
from ..database import Session, columns, once


class NewFire(NamedTuple):
    job_id: str
    scheduled_for: datetime
    due_at: datetime
    lane: str
    bucket: int
    state: Literal["head", "paused_head", "pending", "held"]
    origin: Literal["schedule", "trigger", "backfill", "replay"] = "schedule"
    start_by: datetime | None = None
    missed_at: datetime | None = None
    remaining: int | None = None
    ignores_pause: bool = False


_NEW = ", ".join(NewFire._fields)


def first_fire(
    job_id: str, lane: str, job: Definition, first: datetime, now: datetime, paused: bool
) -> NewFire:
    """The fire that a schedule begins with."""
    bucket = bucket_of(job_id)
    if job.schedule.recurring:
        state: Literal["head", "paused_head"] = "paused_head" if paused else "head"
        return NewFire(job_id, first, first, lane, bucket, state, remaining=job.schedule.count)
    start_by = first + job.deadline if job.deadline else None
    due_at = max(first, now)
    return NewFire(
        job_id, first, due_at, lane, bucket, "held" if paused else "pending", "schedule", start_by
    )


async def add_fires(session: Session, fires: Sequence[NewFire]) -> None:
    if not fires:
        return
    ids, times, due, lanes, buckets, states, origins, *rest, ignoring = columns(
        fires, len(NewFire._fields)
    )
    await session.execute(
        f"""INSERT INTO fires ({_NEW})
        SELECT job_id, scheduled_for, coalesce(due_at, scheduled_for), coalesce(lane, $4[1]),
            bucket, coalesce(state, $6[1])::fire_state, coalesce(origin, $7[1])::fire_origin,
            start_by, missed_at, remaining, coalesce(ignores_pause, $11[1])
        FROM unnest($1::uuid[], $2::timestamptz[], $3::timestamptz[], $4::text[], $5::smallint[],
            $6::text[], $7::text[], $8::timestamptz[], $9::timestamptz[], $10::bigint[],
            $11::boolean[]) AS f ({_NEW})""",
        *(ids, times, () if due == times else due, once(lanes), buckets, once(states)),
        *(once(origins), *rest, once(ignoring)),
    )
    hint = session.news.hint
    for fire in fires:
        if fire.state in ("pending", "head"):
            hint(fire.lane, fire.due_at, fire.bucket, head=fire.state == "head")


async def remove_fires(session: Session, keys: Sequence[tuple[str, datetime]]) -> None:
    """Removes locked fires without a history row."""
    if keys:
        await session.execute(
            """DELETE FROM fires WHERE ctid = ANY (ARRAY(
                SELECT f.ctid FROM unnest($1::uuid[], $2::timestamptz[]) AS k (job_id, at),
                LATERAL (
                    SELECT ctid FROM fires
                    WHERE job_id = k.job_id AND scheduled_for = k.at LIMIT 1) f))""",
            *columns(keys, 2),
        )


class ExistingFire(NamedTuple):
    job_id: str
    scheduled_for: datetime
    due_at: datetime
    lane: str
    state: str
    origin: str
    attempts: int
    remaining: int | None

    @property
    def is_head(self) -> bool:
        return self.state in ("head", "paused_head")


async def fires_of(session: Session, job_ids: Collection[str]) -> list[ExistingFire]:
    rows = await session.fetch(
        """SELECT job_id::text, scheduled_for, due_at, lane, state::text, origin::text, attempts,
            remaining
        FROM fires WHERE job_id = ANY ($1::uuid[]) ORDER BY fires.job_id, scheduled_for""",
        list(job_ids),
    )
    return [ExistingFire(*row) for row in rows]


async def is_busy(session: Session, job_id: str) -> bool:
    """Whether a fire of the job is running or awaits a retry."""
    statement = "SELECT true FROM fires WHERE job_id = $1 AND attempts > 0 LIMIT 1"
    return bool(await session.fetchval(statement, job_id))


async def recall(session: Session, job_ids: Collection[str], retimed: Collection[str] = ()) -> None:
    """Makes the fires of locked jobs follow the jobs' rows, and leaves them all locked.

    Claims are voided, so no attempt is granted for what the jobs were before. Running attempts
    go on. What `catchUp` had in store for the `retimed` jobs' fires no longer applies.
    """
    await session.execute(
        """UPDATE fires f SET
            (lane, start_by, ignores_pause) = (
                SELECT CASE WHEN f.started_at IS NULL THEN j.lane ELSE f.lane END,
                    CASE WHEN f.attempts = (f.started_at IS NOT NULL)::integer
                          AND f.origin IN ('schedule', 'trigger')
                          AND f.state NOT IN ('head', 'paused_head')
                         THEN f.scheduled_for + j.deadline END,
                    f.ignores_pause AND j.status = 'PAUSED'
                FROM jobs j WHERE j.id = f.job_id),
            missed_at = CASE WHEN job_id <> ALL ($2::uuid[]) THEN missed_at END,
            state = CASE WHEN state = 'leased' AND started_at IS NULL THEN 'held' ELSE state END,
            fence = CASE WHEN started_at IS NOT NULL THEN fence END,
            notice = CASE WHEN started_at IS NOT NULL THEN greatest(notice, 'changed') END
        WHERE job_id = ANY ($1::uuid[])""",
        list(job_ids),
        list(retimed),
    )


async def give_notice(
    session: Session,
    job_ids: Collection[str],
    notice: Literal["dropped", "aborted"],
    *,
    scheduled_only: bool = False,
) -> None:
    """Marks the running fires of locked jobs."""
    await session.execute(
        """UPDATE fires SET notice = greatest(notice, $2::text::fire_notice)
        WHERE job_id = ANY ($1::uuid[]) AND started_at IS NOT NULL
          AND (origin = 'schedule' OR NOT $3)""",
        list(job_ids),
        notice,
        scheduled_only,
    )


_GATE = """
WITH wanted AS MATERIALIZED (
    SELECT f.* FROM unnest($1::uuid[]) AS job (id),
    LATERAL (SELECT status = 'PAUSED' AS paused, overlap <> 'allow' AS serial
             FROM jobs WHERE id = job.id LIMIT 1) j,
    LATERAL (
        SELECT ctid AS address, lane, due_at, bucket, state AS was, CASE
            WHEN state = 'leased' THEN 'leased'
            WHEN state IN ('head', 'paused_head') THEN
                CASE WHEN j.paused THEN 'paused_head' ELSE 'head' END
            WHEN j.paused AND NOT ignores_pause THEN 'held'
            WHEN j.serial AND row_number() OVER (
                ORDER BY state <> 'leased', state IN ('head', 'paused_head'),
                    j.paused AND NOT ignores_pause, attempts = 0, due_at, scheduled_for
            ) > 1 THEN 'held'
            ELSE 'pending'
        END::fire_state AS state
        FROM fires WHERE job_id = job.id) f
), changed AS (
    UPDATE fires SET state = wanted.state FROM wanted
    WHERE fires.ctid = wanted.address AND wanted.state <> wanted.was
)
SELECT lane, min(due_at), bucket, state = 'head' FROM wanted
WHERE state IN ('pending', 'head') GROUP BY lane, bucket, state
"""


async def gate(session: Session, job_ids: Collection[str]) -> None:
    """Holds or frees the waiting fires of locked jobs, as pauses and `overlap` demand.

    A job whose `overlap` is not `allow` has at most one fire that is pending or leased.
    """
    if not job_ids:
        return
    ids = list(set(job_ids))
    # A claim does not take the job's lock, so it is waited for here.
    await session.execute(
        "SELECT FROM fires WHERE job_id = ANY ($1::uuid[]) AND state::text <> 'held' FOR UPDATE",
        ids,
    )
    for lane, due_at, bucket, head in await session.fetch(_GATE, ids):
        session.news.hint(lane, due_at, bucket, head=head)
