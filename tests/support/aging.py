"""History as if it had been written long ago."""

from datetime import UTC, datetime, timedelta

from tickwheel.store.upkeep import partitions


def days_ago(days):
    return datetime.now(UTC).date() - timedelta(days=days)


async def history_days(tw):
    async with tw.db.session() as session:
        return await partitions.partition_days(session)


async def add_history(tw, day, runs=1, result="null"):
    """The runs share a job and a time, so only their ids tell them apart."""
    async with tw.db.transaction() as session:
        await partitions.create_partitions(session, [day])
    await tw.sql(
        """INSERT INTO job_runs (job_id, id, scheduled_for, started_at, finished_at, occurrences,
            attempt, status, result_truncated, tenant, task, result)
        SELECT job, nextval('fences'), at, at, at, 1, 1, 'SUCCEEDED', false, 'acme', 'mail', $3
        FROM gen_random_uuid() job, timezone('UTC', $1::date + time '23:59:59.999999') at,
            generate_series(1, $2)""",
        *(day, runs, result),
    )


async def is_dropped(tw, day):
    return day not in await history_days(tw)
