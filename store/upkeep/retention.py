"""Removes what has outlived its use, in steps: each is one short transaction on a few rows.

No step waits for a row lock. What is locked is passed over, and found by the next pass.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from uuid import UUID

from ..database import Session

STEP = 1000
EVENTS_KEPT = 100

# Gives the transaction of the next step, when it is time for one.
Steps = Callable[[], AbstractAsyncContextManager[Session]]

# The longest window of `GET /v1/stats`, and a margin for its first point.
_STATS_KEPT = timedelta(hours=25)
_DEPARTED_KEPT = timedelta(hours=1)

_REMOVE_JOBS = """
WITH removed AS (
    DELETE FROM jobs WHERE ctid = ANY (ARRAY(
        SELECT j.ctid FROM unnest($1::uuid[]) AS old (id), LATERAL (
            SELECT ctid FROM jobs WHERE id = old.id LIMIT 1) j
        WHERE NOT EXISTS (SELECT FROM fires WHERE job_id = old.id OFFSET 0)
          AND NOT EXISTS (SELECT FROM dead_letters WHERE job_id = old.id OFFSET 0)))
    RETURNING id, tenant, labels
), events AS (
    DELETE FROM job_events WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM removed, LATERAL (
            SELECT ctid FROM job_events WHERE job_id = removed.id OFFSET 0) e))
)
DELETE FROM job_labels WHERE ctid = ANY (ARRAY(
    SELECT l.ctid FROM removed, unnest(labels) AS gone, LATERAL (
        SELECT ctid FROM job_labels
        WHERE tenant = removed.tenant AND label = gone AND job_id = removed.id LIMIT 1) l))
"""


async def remove_finished_jobs(steps: Steps, kept: timedelta) -> None:
    """A job stays while it has a dead letter to replay, or an attempt that still runs."""
    after = (datetime.fromtimestamp(0, UTC), UUID(int=0))
    while True:
        async with steps() as session:
            rows = await session.fetch(
                f"""SELECT finished_at, id FROM jobs
                WHERE (finished_at, id) > ($1, $2) AND finished_at < now() - $3::interval
                ORDER BY finished_at, id LIMIT {STEP} FOR UPDATE SKIP LOCKED""",
                *after,
                kept,
            )
            if rows:
                # A new statement, to see what was committed just before the locks were had.
                await session.execute(_REMOVE_JOBS, [row["id"] for row in rows])
        if len(rows) < STEP:
            return
        after = (rows[-1]["finished_at"], rows[-1]["id"])


async def remove_idempotency_keys(steps: Steps) -> None:
    await _remove(steps, "idempotency_keys", "expires_at", timedelta(0))


async def remove_dead_letters(steps: Steps, kept: timedelta) -> None:
    await _remove(steps, "dead_letters", "failed_at", kept, by_tenant=True)


async def remove_stats(steps: Steps) -> None:
    await _remove(steps, "stats", "at", _STATS_KEPT, by_tenant=True)


async def remove_departed(steps: Steps) -> None:
    """The rows of nodes and executors. One that comes back writes its row again."""
    for table in ("nodes", "executors"):
        await _remove(steps, table, "lease_until", _DEPARTED_KEPT)


async def _remove(
    steps: Steps, table: str, time: str, kept: timedelta, *, by_tenant: bool = False
) -> None:
    """`by_tenant` is for tables whose index has the tenant before the time."""
    source = "tenants" if by_tenant else "(SELECT) once"
    statement = f"""WITH removed AS (
        DELETE FROM {table} WHERE ctid = ANY (ARRAY(
            SELECT old.ctid FROM {source}, LATERAL (
                SELECT ctid FROM {table}
                WHERE {"tenant = tenants.name AND" * by_tenant} {time} < now() - $1::interval
                ORDER BY {time} LIMIT {STEP} FOR UPDATE SKIP LOCKED) old
            LIMIT {STEP}))
        RETURNING true
    ) SELECT count(*) FROM removed"""
    removed = STEP
    while removed == STEP:
        async with steps() as session:
            removed = await session.fetchval(statement, kept)


_TRIM_EVENTS = f"""
WITH RECURSIVE walk AS (
    (SELECT job_id FROM job_events WHERE job_id > $1 ORDER BY job_id LIMIT 1)
    UNION ALL
    SELECT following.job_id FROM walk, LATERAL (
        SELECT job_id FROM job_events WHERE job_id > walk.job_id ORDER BY job_id LIMIT 1) following
), visited AS MATERIALIZED (
    SELECT job_id FROM walk LIMIT {STEP // 10}
), removed AS (
    DELETE FROM job_events WHERE ctid = ANY (ARRAY(
        SELECT old.ctid FROM visited, LATERAL (
            SELECT id FROM job_events WHERE job_id = visited.job_id
            ORDER BY id DESC OFFSET {EVENTS_KEPT} LIMIT 1
        ) surplus, LATERAL (
            SELECT ctid, at FROM job_events WHERE job_id = visited.job_id AND id <= surplus.id
            ORDER BY id LIMIT {STEP}
        ) old WHERE old.at < now() - $2::interval LIMIT {STEP}))
    RETURNING true
)
SELECT CASE WHEN (SELECT count(*) FROM removed) = {STEP} THEN $1
            ELSE (SELECT job_id FROM visited ORDER BY job_id DESC LIMIT 1) END
"""


async def trim_job_events(steps: Steps, kept: timedelta) -> None:
    """For jobs that are edited for ever. The latest events stay, however old they are."""
    after = UUID(int=0)
    while after is not None:
        async with steps() as session:
            after = await session.fetchval(_TRIM_EVENTS, after, kept)


_FOLD_ALERT_EVENTS = f"""
WITH crowded AS (
    SELECT tenant, name FROM alerts WHERE EXISTS (
        SELECT FROM alert_events e WHERE e.tenant = alerts.tenant AND e.alert = alerts.name
        OFFSET {STEP})
    LIMIT 1 FOR UPDATE SKIP LOCKED
), removed AS (
    DELETE FROM alert_events WHERE ctid = ANY (ARRAY(
        SELECT oldest.ctid FROM crowded, LATERAL (
            SELECT ctid FROM alert_events WHERE tenant = crowded.tenant AND alert = crowded.name
            ORDER BY id LIMIT {STEP}) oldest))
    RETURNING *
)
INSERT INTO alert_events (tenant, alert, id, kind, count, samples) OVERRIDING SYSTEM VALUE
SELECT tenant, alert, min(id), kind, sum(count), (array_agg(samples ORDER BY id))[1]
FROM removed GROUP BY tenant, alert, kind RETURNING true
"""


async def fold_alert_events(steps: Steps) -> None:
    """Sums up the events that pile up during a long cooldown. The counts stay exact."""
    folded = True
    while folded:
        async with steps() as session:
            folded = await session.fetchval(_FOLD_ALERT_EVENTS)
