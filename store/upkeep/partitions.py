"""History's daily partitions, by UTC date."""

from collections.abc import AsyncIterator
from datetime import date, timedelta

from asyncpg import Record

from ..database import Database, Session

DAYS_AHEAD = 14

_PAGE = 1000


def _name(day: date) -> str:
    return f"job_runs_{day:%Y%m%d}"


async def partition_days(session: Session) -> list[date]:
    rows = await session.fetch(
        "SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = 'job_runs'::regclass"
    )
    return sorted(date.fromisoformat(name[-8:]) for (name,) in rows)


async def create_partitions(session: Session, days: list[date] | None = None) -> None:
    """Makes the missing ones among `days`: by default, from yesterday to weeks ahead."""
    await session.execute("SELECT pg_advisory_xact_lock('job_runs'::regclass::oid::bigint)")
    if days is None:
        today = await session.fetchval("SELECT current_date")
        days = [today + timedelta(days=ahead) for ahead in range(-1, DAYS_AHEAD + 1)]
    for day in sorted(set(days) - set(await partition_days(session))):
        # Unlike `CREATE TABLE ... PARTITION OF`, attaching does not hold up inserts.
        await session.execute(
            f"CREATE TABLE {_name(day)} (LIKE job_runs);"
            f" ALTER TABLE job_runs ATTACH PARTITION {_name(day)}"
            f" FOR VALUES FROM ('{day}Z') TO ('{day + timedelta(days=1)}Z')"
        )


async def expired_days(session: Session, kept: timedelta) -> list[date]:
    """The days whose last moment is longer ago than `kept`."""
    first_kept = await session.fetchval("SELECT (now() - $1::interval)::date", kept)
    return [day for day in await partition_days(session) if day < first_kept]


async def drop_partition(session: Session, day: date) -> None:
    # Inserts queue behind the wait for this lock, so it is kept short.
    await session.execute(f"SET LOCAL lock_timeout = 100; DROP TABLE IF EXISTS {_name(day)}")


async def read_partition(db: Database, day: date) -> AsyncIterator[list[Record]]:
    """A past day's rows, a page at a time, with no snapshot held in between."""
    after: tuple[object, ...] = ("00000000-0000-0000-0000-000000000000", None, 0)
    while True:
        async with db.session() as session:
            rows = await session.fetch(
                f"SELECT * FROM {_name(day)}"
                " WHERE (job_id, finished_at, id) > ($1, coalesce($2, 'epoch'::timestamptz), $3)"
                f" ORDER BY job_id, finished_at, id LIMIT {_PAGE}",
                *after,
            )
        if not rows:
            return
        yield rows
        after = (rows[-1]["job_id"], rows[-1]["finished_at"], rows[-1]["id"])
