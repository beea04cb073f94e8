"""Ends attempts and fires: a history row, then a retry, a dead letter or nothing more."""

import random
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ...domain.firing.retries import MAX_LOSSES, RetryPolicy, retry_delay
from ...domain.firing.settling import Skip, SkipReason
from ...domain.ids import bucket_of, fire_id_of
from ...domain.wire import Outcome, Report
from ..alert_events import Incident, note_incidents
from ..database import Session, columns
from ..jobs.stored import lock_free_jobs
from .claim import CLAIMS, EXPIRED
from .successes import record_successes
from .waiting import NewFire, add_fires, gate


class Ending(NamedTuple):
    job_id: str
    scheduled_for: datetime
    fence: int | None  # None for a fire that is not leased
    status: str
    result: str | None = None
    result_truncated: bool = False
    error: str | None = None
    error_code: str | None = None
    occurrences: int = 1
    retry_in: float | None = None
    lost: bool = False
    dead: bool = False


_RUN = (
    "id, task, scheduled_for, started_at, finished_at, attempt, status, occurrences, worker_id,"
    " result, result_truncated, error, error_code"
)

# History and jobs are written from what the DELETE and the UPDATE return, so only for fires that
# were really ended. A job is done when all the fires that this statement sees are among them.
_RECORD = f"""
WITH ending AS (
    SELECT e.*, f.* FROM unnest(
        $1::uuid[], $2::timestamptz[], $3::bigint[], $4::text[], $5::text[], $6::boolean[],
        $7::text[], $8::text[], $9::bigint[], $10::float8[], $11::boolean[], $12::boolean[]
    ) WITH ORDINALITY AS e ({", ".join(Ending._fields)}, position), LATERAL (
        SELECT ctid AS address, lane, attempts, started_at, worker_id FROM fires
        WHERE job_id = e.job_id AND scheduled_for = e.scheduled_for
          AND fence IS NOT DISTINCT FROM e.fence AND (fence IS NULL) = (started_at IS NULL)
        LIMIT 1) f
), removed AS (
    DELETE FROM fires f USING ending e
    WHERE f.ctid = e.address AND f.fence IS NOT DISTINCT FROM e.fence AND e.retry_in IS NULL
    RETURNING e.*
), retried AS (
    UPDATE fires f SET due_at = now() + e.retry_in * interval '1s',
        losses = losses + e.lost::integer,
        (lane, state) = (
            SELECT lane, CASE WHEN status = 'PAUSED' THEN 'held' ELSE 'pending' END::fire_state
            FROM jobs WHERE id = e.job_id),
        fence = NULL, token = NULL, started_at = NULL, worker_id = NULL, notice = NULL,
        missed_at = NULL, start_by = NULL, ignores_pause = false
    FROM ending e WHERE f.ctid = e.address AND f.fence = e.fence AND e.retry_in IS NOT NULL
    RETURNING e.*
), ended AS MATERIALIZED (
    SELECT e.*, coalesce(fence, nextval('fences')) AS id, split_part(lane, ' ', 2) AS task,
        attempts + (fence IS NULL)::integer AS attempt, statement_timestamp() AS finished_at
    FROM (SELECT * FROM removed UNION ALL SELECT * FROM retried) e
), history AS (
    INSERT INTO job_runs (job_id, tenant, {_RUN})
    SELECT job_id, split_part(lane, ' ', 1), {_RUN.replace("status", "status::run_status")}
    FROM ended
), latest AS (
    SELECT job_id, status, attempts, started_at, ROW({_RUN})::run AS run,
        lead(job_id) OVER job IS NULL AS is_latest,
        count(*) FILTER (WHERE retry_in IS NULL) OVER job AS removed,
        bool_or(dead) OVER job AS dead
    FROM ended WINDOW job AS (PARTITION BY job_id ORDER BY position)
), concluded AS (
    UPDATE jobs j SET last_run = e.run, last_status = e.status::run_status,
        last_failure = CASE WHEN e.status IN ('FAILED', 'TIMED_OUT') THEN e.run
                            ELSE j.last_failure END,
        attempts = now.attempts, failing = now.failing,
        status = CASE WHEN NOT now.done THEN j.status
                      WHEN now.failing OR now.attempts = 0 THEN 'FAILED' ELSE 'SUCCEEDED' END,
        finished_at = CASE WHEN now.done THEN statement_timestamp() ELSE j.finished_at END,
        holds_name = j.holds_name AND NOT now.done
    FROM latest e, LATERAL (
        SELECT ctid AS address, failing AS was_failing,
            e.dead OR failing AND e.status <> 'SUCCEEDED' AS failing,
            CASE WHEN e.started_at IS NULL THEN attempts ELSE e.attempts END AS attempts,
            finished_at IS NULL AND NOT EXISTS (
                SELECT FROM fires WHERE job_id = e.job_id OFFSET e.removed) AS done
        FROM jobs WHERE id = e.job_id LIMIT 1) now
    WHERE e.is_latest AND j.ctid = now.address
    RETURNING e.job_id, j.overlap <> 'allow' AS serial,
        now.was_failing AND NOT now.failing AS mended
)
SELECT e.*, j.* FROM
    (SELECT array_agg(position) AS positions, array_agg(lane) AS lanes FROM ended) e,
    (SELECT array_agg(job_id::text) FILTER (WHERE serial) AS serial,
            array_agg(job_id::text) FILTER (WHERE mended) AS mended FROM concluded) j
"""


async def record(session: Session, endings: Sequence[Ending]) -> list[Ending]:
    """Ends fires of locked jobs, and gives the endings whose fire was as expected.

    A job keeps only the last of its endings, so successes and failures go in separate calls.
    """
    if not endings:
        return []
    row = await session.fetchrow(_RECORD, *columns(endings, len(Ending._fields)))
    assert row is not None
    applied = [endings[position - 1] for position in row["positions"] or ()]
    incidents = [Incident(job_id, "recovered") for job_id in row["mended"] or ()]
    ended, tallies = session.news.ended, session.tallies
    for ending, lane in zip(applied, row["lanes"] or (), strict=True):
        tally = tallies[lane]
        tally.count_outcome(ending.status, ending.occurrences)
        if ending.fence is not None:
            ended[lane] = ended.get(lane, 0) + 1
        if ending.error is None:
            continue
        tally.lost += ending.lost
        tally.dead += ending.dead
        if ending.dead:
            incidents.append(Incident(ending.job_id, "failed", ending.error))
        elif ending.status == "SKIPPED" and ending.error_code != "paused":
            incidents.append(Incident(ending.job_id, "skipped", ending.error, ending.occurrences))
    await note_incidents(session, incidents)
    await gate(session, row["serial"] or ())
    return applied


async def finish(session: Session, reports: Sequence[Report]) -> set[int]:
    """Records attempts under their current fence, and says which fences those were."""
    recorded = await record_successes(session, reports)
    if not (reports := [report for report in reports if report[2] not in recorded]):
        return recorded
    locked = await lock_free_jobs(session, {report[0] for report in reports})
    successes, others = [], {}
    for report in reports:
        job_id, scheduled_for, fence, outcome = report
        if job_id not in locked:
            continue
        if outcome.status == "SUCCEEDED":
            successes.append(
                Ending(
                    job_id, scheduled_for, fence, "SUCCEEDED", outcome.result,
                    outcome.result_truncated, outcome.error, outcome.error_code,
                )
            )  # fmt: skip
        else:
            others[fence] = report
    applied = await _fail(session, others) + await record(session, successes)
    return recorded | {ending.fence for ending in applied if ending.fence is not None}


async def _fail(session: Session, reports: dict[int, Report]) -> list[Ending]:
    if not reports:
        return []
    rows = await session.fetch(
        f"""SELECT c.fence, f.*, j.*, now() FROM {CLAIMS}, LATERAL (
            SELECT attempts, losses, notice >= 'dropped' AS dropped FROM fires
            WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
              AND started_at IS NOT NULL FOR UPDATE
        ) f, LATERAL (
            SELECT lane, max_retries, date_part('epoch', backoff_initial) AS initial,
                backoff_factor, date_part('epoch', backoff_max) AS longest
            FROM jobs WHERE id = c.job_id LIMIT 1) j""",
        *columns([report[:3] for report in reports.values()], 3),
    )
    endings, letters = [], []
    for fence, attempts, losses, dropped, lane, *policy, now in rows:
        job_id, scheduled_for, _, outcome = reports[fence]
        error, delay = outcome.error or "no reason was given", None
        if not dropped:
            delay = retry_delay(outcome, RetryPolicy(*policy), attempts, losses, random.random())
        dead = delay is None and not dropped
        if dead and outcome.lost:
            error += f"; given up after {MAX_LOSSES} such losses"
        endings.append(
            Ending(
                job_id, scheduled_for, fence, outcome.status, outcome.result,
                outcome.result_truncated, error, outcome.error_code, 1, delay, outcome.lost, dead,
            )
        )  # fmt: skip
        if dead:
            fire_id = fire_id_of(job_id, scheduled_for)
            letters.append(
                (fire_id, job_id, scheduled_for, attempts, lane, error, outcome.error_code)
            )
        elif delay is not None:
            session.news.hint(lane, now + timedelta(seconds=delay), bucket_of(job_id))
    if letters:
        await session.execute(
            """INSERT INTO dead_letters (fire_id, job_id, scheduled_for, attempts, tenant, task,
                                         error, error_code)
            SELECT fire_id, job_id, at, attempts, split_part(lane, ' ', 1),
                split_part(lane, ' ', 2), error, code
            FROM unnest($1::uuid[], $2::uuid[], $3::timestamptz[], $4::integer[], $5::text[],
                        $6::text[], $7::text[])
                AS d (fire_id, job_id, at, attempts, lane, error, code)
            ON CONFLICT (fire_id) DO UPDATE SET failed_at = now(), attempts = excluded.attempts,
                error = excluded.error, error_code = excluded.error_code""",
            *columns(letters, 7),
        )
    return await record(session, endings)


def skipped(job_id: str, skip: Skip) -> Ending:
    return Ending(
        job_id, skip.first, None, "SKIPPED",
        error=skip.explanation(), error_code=skip.reason, occurrences=skip.occurrences,
    )  # fmt: skip


def cancelled(job_id: str, scheduled_for: datetime, why: str, occurrences: int = 1) -> Ending:
    return Ending(
        job_id, scheduled_for, None, "CANCELLED",
        error=why, error_code="cancelled", occurrences=occurrences,
    )  # fmt: skip


async def drop_fires(session: Session, keys: Sequence[tuple[str, datetime]], why: str) -> None:
    await record(session, [cancelled(*key, why) for key in keys])


async def record_unborn(session: Session, endings: Sequence[tuple[str, Ending]]) -> None:
    """Records occurrences that never were fires. Each comes with its job's lane."""
    await add_fires(
        session,
        [
            NewFire(e.job_id, e.scheduled_for, e.scheduled_for, lane, 0, "held")
            for lane, e in endings
        ],
    )
    await record(session, [ending for _, ending in endings])


async def skip_expired(session: Session, buckets: range, most: int) -> int:
    """Skips waiting fires that `deadline` or `catchUp` has given up."""
    rows = await session.fetch(
        f"""SELECT f.job_id::text, f.scheduled_for, coalesce(f.start_by <= now(), false) FROM (
            SELECT job_id, scheduled_for, start_by FROM fires WHERE {EXPIRED}
            ORDER BY least(missed_at, start_by) LIMIT $3 FOR UPDATE SKIP LOCKED
        ) f, LATERAL (SELECT FROM jobs WHERE id = f.job_id FOR NO KEY UPDATE SKIP LOCKED) j""",
        *(buckets[0], buckets[-1], most),
    )
    endings = []
    for job_id, scheduled_for, past_deadline in rows:
        reason: SkipReason = "deadline" if past_deadline else "missed"
        endings.append(skipped(job_id, Skip(reason, scheduled_for, scheduled_for)))
    return len(await record(session, endings))


async def end_lost(session: Session, buckets: range, healthy_for: float, most: int) -> int:
    """Ends attempts whose lease ran out, provided that it could have been renewed all along."""
    rows = await session.fetch(
        """SELECT job_id::text, scheduled_for, fence, worker_id FROM fires
        WHERE state = 'leased' AND bucket BETWEEN $1 AND $2 AND started_at IS NOT NULL
          AND lease_until < now() AND lease <= $3::float8
        LIMIT $4 FOR UPDATE SKIP LOCKED""",
        *(buckets[0], buckets[-1], healthy_for, most),
    )
    reports: list[Report] = []
    for job_id, scheduled_for, fence, worker_id in rows:
        error = f"the lease ran out: {worker_id} died or was cut off"
        outcome = Outcome("TIMED_OUT", error=error, error_code="executor_lost", lost=True)
        reports.append((job_id, scheduled_for, fence, outcome))
    return len(await finish(session, reports)) if reports else 0
