"""What was done to each job, by whom and when."""

from collections.abc import Sequence
from typing import NamedTuple

from ...domain.models import Action, Event
from ..session import Session
from ..statements import columns, statements_of

SQL = statements_of(__file__)


class NewEvent(NamedTuple):
    job_id: str
    action: Action
    detail: str | None = None


async def add_events(session: Session, key_id: str, events: Sequence[NewEvent]) -> None:
    await session.run(SQL["add_events"], key_id=key_id, **columns(events, NewEvent))


async def list_events(session: Session, job_id: str, before: int | None, most: int) -> list[Event]:
    """Newest first."""
    before = 1 << 62 if before is None else before
    return await session.rows(SQL["list_events"], Event, job_id=job_id, before=before, most=most)
