"""Writes the progress and logs of running attempts.

A note is written only under its fire's current fence, and with the fire's row locked. So once that
row has been removed, nothing more of the attempt can appear.
"""

from collections.abc import Iterable
from operator import attrgetter

from ...domain.wire import MAX_LOG_BYTES, Note, bounded_message
from ..session import Session
from ..statements import columns, statements_of

SQL = statements_of(__file__)


async def write_notes(session: Session, notes: Iterable[Note]) -> set[int]:
    """Gives the fences whose notes it has. It passes over a fire that is locked."""
    latest = {note.fence: note for note in sorted(notes, key=attrgetter("serial"))}.values()
    if not latest:
        return set()
    values = columns(latest, Note) | {
        "message": [bounded_message(note.message) for note in latest],
        "log": [note.log.encode()[-MAX_LOG_BYTES:] for note in latest],
    }
    return set(await session.column(SQL["write_notes"], **values, most_bytes=MAX_LOG_BYTES))
