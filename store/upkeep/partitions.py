"""History's daily partitions, by UTC date."""

from collections.abc import AsyncIterator
from datetime import UTC, date, datetime, timedelta
from uuid import UUID

from ..database import Database
from ..jobs.runs import StoredRun
from ..notes.details import DetailedRun, with_details
from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)

DAYS_AHEAD = 14


def _name(day: date) -> str:
    return f"job_runs_{day:%Y%m%d}"


async def partition_days(session: Session) -> list[date]:
    names = await session.column(SQL["partition_names"])
    return sorted(date.fromisoformat(name[-8:]) for name in names)


async def create_partitions(session: Session, days: list[date] | None = None) -> None:
    """Makes the missing ones among `days`: by default, from yesterday to weeks ahead."""
    await session.run(SQL["take_turn"])
    if days is None:
        today = await session.value(SQL["day_of"], ago=timedelta(0))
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
    first_kept = await session.value(SQL["day_of"], ago=kept)
    return [day for day in await partition_days(session) if day < first_kept]


async def history_age(session: Session, kept: timedelta) -> timedelta:
    """How long ago the oldest day of history began, and no less than `kept`."""
    days = await partition_days(session)
    return max(kept, await session.value(SQL["age_of"], day=days[0])) if days else kept


async def drop_partition(session: Session, day: date) -> None:
    # Inserts queue behind the wait for this lock, so it is kept short.
    await session.execute(f"SET LOCAL lock_timeout = 100; DROP TABLE IF EXISTS {_name(day)}")


async def read_partition(db: Database, day: date) -> AsyncIterator[list[DetailedRun]]:
    """A past day's rows, a page at a time, with no snapshot held in between."""
    statement = SQL["read_day"].filled(partition=_name(day))
    after = {"job_id": UUID(int=0), "finished_at": datetime.fromtimestamp(0, UTC), "id": 0}
    while True:
        async with db.session() as session:
            runs = await session.rows(statement, StoredRun, **after)
        if not runs:
            return
        after = {name: getattr(runs[-1], name) for name in after}
        while runs:
            async with db.session() as session:
                page = await with_details(session, runs)
            yield page
            del runs[: len(page)]
