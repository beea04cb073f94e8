"""Reads the time zones of jobs, in which their runs are shown."""

from collections.abc import Collection
from contextlib import suppress

from ..jobs.definitions import UNREADABLE, read_schedule
from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)


async def zones_of(session: Session, job_ids: Collection[str]) -> dict[str, str | None]:
    """By id. A job that is gone, or whose schedule cannot be read, is left out."""
    zones = {}
    for job_id, schedule in await session.records(SQL["schedules_of"], job_ids=list(job_ids)):
        with suppress(*UNREADABLE):
            zones[job_id] = read_schedule(schedule).timezone
    return zones
