"""Settles the heads of recurring jobs: one transaction swaps a head for fires and a successor."""

import logging
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from asyncpg import Record

from ...domain.firing.settling import Skip, settle
from ...domain.timing.calendars import calendar_of
from ..database import Session
from ..jobs.stored import stored_schedule
from .finish import Ending, record_unborn, skipped
from .waiting import NewFire, add_fires, gate, remove_fires

log = logging.getLogger(__name__)

# With `catchUp: all`, a job's further occurrences stay behind its head while this many wait.
MOST_WAITING = 1000
_FIRES_AT_ONCE = 5000
_LOOK_AGAIN = timedelta(seconds=1)

_HEAD = "job_id, scheduled_for, due_at, remaining, bucket"
_JOB = "lane, schedule, anchor, catch_up, overlap, deadline"
_BOTH = "f.job_id::text, f.scheduled_for, f.due_at, f.remaining, f.bucket, j.*, now()"


async def settle_lanes(
    session: Session, since: Mapping[str, datetime], each: int, buckets: range
) -> list[tuple[str, datetime]]:
    """Settles up to `each` due heads in each lane, and gives their lanes and due times."""
    heads = await session.fetch(
        f"""SELECT {_BOTH} FROM unnest($1::text[], $2::timestamptz[]) AS wanted (lane, since),
        LATERAL (
            SELECT {_HEAD} FROM fires
            WHERE state = 'head' AND lane = wanted.lane AND due_at BETWEEN wanted.since AND now()
              AND bucket BETWEEN $4 AND $5
            ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED
        ) f, LATERAL (
            SELECT {_JOB} FROM jobs WHERE id = f.job_id FOR NO KEY UPDATE SKIP LOCKED) j""",
        *(list(since), list(since.values()), each, buckets[0], buckets[-1]),
    )
    await _settle(session, heads)
    return [(head["lane"], head["due_at"]) for head in heads]


async def settle_jobs(session: Session, job_ids: Collection[str]) -> None:
    """Settles the due heads of locked jobs, so that a change leaves the past as it was."""
    if job_ids:
        heads = await session.fetch(
            f"""SELECT {_BOTH} FROM (
                SELECT {_HEAD} FROM fires
                WHERE job_id = ANY ($1::uuid[]) AND state::text = 'head' AND scheduled_for <= now()
                FOR UPDATE
            ) f, LATERAL (SELECT {_JOB} FROM jobs WHERE id = f.job_id LIMIT 1) j""",
            list(job_ids),
        )
        await _settle(session, heads)


async def _settle(session: Session, heads: Sequence[Record]) -> None:
    if not heads:
        return
    waiting, busy = await _other_fires(
        session, [h["job_id"] for h in heads if h["catch_up"] == "all" or h["overlap"] == "skip"]
    )
    fires: list[NewFire] = []
    endings: list[tuple[str, Ending]] = []
    serial = []
    share = max(1, _FIRES_AT_ONCE // len(heads))
    for row in heads:
        job_id, head, _, remaining, bucket, lane, schedule, anchor, catch_up, overlap = row[:10]
        deadline, now = row[10:]
        room = MOST_WAITING - waiting.get(job_id, 0) if catch_up == "all" else share
        try:
            calendar = calendar_of(stored_schedule(schedule), anchor, job_id)
            skips, due, head, remaining = settle(
                calendar, head, remaining, now,
                catch_up=catch_up, deadline=deadline, most=min(room, share),
            )  # fmt: skip
        except Exception as error:  # one bad row must not stop the others
            log.error("the schedule of job %s cannot be read: %s", job_id, error)
            why = f"the stored schedule cannot be read, so the job has ended: {error!s:.500}"
            failure = Ending(job_id, row["scheduled_for"], None, "FAILED", dead=True)
            endings.append((lane, failure._replace(error=why, error_code="bad_schedule")))
            continue
        if due and overlap == "skip" and job_id in busy:
            skips, due = [*skips, Skip("overlap", due[0][0], due[-1][0], len(due))], []
        if due and overlap != "allow":
            serial.append(job_id)
        for skip in skips:
            endings.append((lane, skipped(job_id, skip)))
        for at, missed_at in due:
            start_by = at + deadline if deadline else None
            fire = NewFire(job_id, at, at, lane, bucket, "pending", "schedule", start_by, missed_at)
            fires.append(fire)
        if head is not None:
            due_at = max(head, now + _LOOK_AGAIN) if len(due) >= room and head <= now else head
            fires.append(NewFire(job_id, head, due_at, lane, bucket, "head", remaining=remaining))
    await remove_fires(session, [row[:2] for row in heads])
    await add_fires(session, fires)
    await record_unborn(session, endings)
    await gate(session, serial)


async def _other_fires(session: Session, job_ids: list[str]) -> tuple[dict[str, int], set[str]]:
    """How many occurrences of each job wait, and which jobs run a fire or await a retry."""
    if not job_ids:
        return {}, set()
    rows = await session.fetch(
        """SELECT job_id::text, max(attempts) > 0,
            count(*) FILTER (WHERE attempts = 0 AND origin = 'schedule' AND state <> 'head')
        FROM fires WHERE job_id = ANY ($1::uuid[]) GROUP BY fires.job_id""",
        job_ids,
    )
    return {row[0]: row[2] for row in rows}, {job_id for job_id, busy, _ in rows if busy}
