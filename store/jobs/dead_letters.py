"""Adds, finds and removes dead letters: the fires that failed for good."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ...domain.firing.fires import FireKey
from ...domain.models import DeadLetter
from ..letters.ways import LetterFilter, Place, Stretch, Way, way_to
from ..session import Session, rows_as
from ..statements import Parameters, columns, statements_of

SQL = statements_of(__file__)

# A cancelled job stays cancelled, and a job has one fire for each time.
_REPLAYABLE = (
    "(SELECT status <> 'CANCELLED' FROM jobs WHERE id = d.job_id)",
    """NOT EXISTS (
        SELECT FROM fires WHERE job_id = d.job_id AND scheduled_for = d.scheduled_for OFFSET 0)""",
)


class NewLetter(NamedTuple):
    fire_id: str
    job_id: str
    scheduled_for: datetime
    attempts: int
    tenant: str
    task: str
    host: str
    error: str | None
    error_code: str | None


class Found(NamedTuple):
    failed_at: datetime
    fire_id: str
    job_id: str

    @property
    def place(self) -> Place:
        return Place(self.failed_at, self.fire_id)


class Left(NamedTuple):
    cancelled: int
    occupied: int


async def add_dead_letters(session: Session, letters: Sequence[NewLetter]) -> None:
    if letters:
        await session.run(SQL["add_dead_letters"], **columns(letters, NewLetter))


async def list_dead_letters(
    session: Session, tenant: str, wanted: LetterFilter, most: int, before: Place | None = None
) -> list[DeadLetter]:
    """Newest first."""
    p, way = Parameters(), await way_to(session, tenant, wanted)
    rows = await session.fetch(
        f"""SELECT fire_id::text, job_id::text,
            (SELECT name FROM jobs WHERE id = d.job_id) AS job_name,
            task AS type, scheduled_for, failed_at, attempts, error, error_code
        FROM {way.letters(p, Stretch(after=before), most)}
        ORDER BY failed_at DESC, d.fire_id DESC""",
        *p.values,
    )
    return rows_as(DeadLetter, rows)


async def find_dead_letters(
    session: Session, way: Way, stretch: Stretch, most: int, *, replayable: bool = False
) -> list[Found]:
    """In the stretch's order."""
    p = Parameters()
    letters = way.letters(p, stretch, most, also=_REPLAYABLE if replayable else ())
    rows = await session.fetch(
        f"SELECT failed_at, fire_id::text, job_id::text FROM {letters}", *p.values
    )
    return sorted(rows_as(Found, rows), reverse=stretch.newest_first)


async def discard_dead_letters(session: Session, found: Sequence[Found]) -> int:
    """Counts those that were still there."""
    return len(await session.records(SQL["discard_dead_letters"], **columns(found, Place)))


async def has_dead_letter(session: Session, job_id: str) -> bool:
    return bool(await session.value(SQL["has_dead_letter"], job_id=job_id))


async def take_dead_letters(
    session: Session, fire_ids: Sequence[str], until: datetime | None = None
) -> list[FireKey]:
    """Removes those still there whose time no fire has, and gives their fires, oldest first."""
    return await session.rows(SQL["take_dead_letters"], FireKey, fire_ids=fire_ids, until=until)


async def count_left(session: Session, found: Sequence[Found]) -> Left:
    """Why those that are still there after a replay were not taken."""
    return await session.row(SQL["count_left"], Left, **columns(found, Place))
