"""Dead letters and replayed fires, with what a page shows of their jobs."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from ..session import Session
from ..statements import statements_of

# No JSON is parsed, since a stored schedule may be unreadable.
SQL = statements_of(
    __file__, zone="""nullif(split_part(split_part(schedule, '"timezone":"', 2), '"', 1), '')"""
)


class Letter(NamedTuple):
    fire_id: str
    job_id: str
    task: str
    host: str
    scheduled_for: datetime
    failed_at: datetime
    attempts: int
    error: str | None
    error_code: str | None
    job_name: str | None
    timezone: str | None
    job_status: str | None


class ReplayedFire(NamedTuple):
    fire_id: str
    job_id: str
    scheduled_for: datetime
    job_name: str | None
    timezone: str | None
    job_status: str | None  # None once the job is gone
    state: str | None  # None once the fire has ended, like the next four
    lane: str
    is_due: bool
    attempts: int
    is_running: bool
    is_dead: bool
    has_succeeded: bool
    was_aborted: bool


async def read_letters(session: Session, fire_ids: Collection[str]) -> dict[str, Letter]:
    """Those that are still there, by fire id."""
    letters = await session.rows(SQL["letters"], Letter, fire_ids=list(fire_ids))
    return {letter.fire_id: letter for letter in letters}


async def replayed_fires(
    session: Session, action_id: str, part: int, most: int | None = None
) -> list[ReplayedFire]:
    return await session.rows(
        SQL["replayed_fires"], ReplayedFire, action_id=action_id, part=part, most=most
    )
