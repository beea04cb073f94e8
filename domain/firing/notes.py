"""What a running attempt has to show: its progress, and the end of its log."""

import os
import threading

from msgspec import json, structs

from ..wire import MAX_LOG_BYTES, Fire, Note, bounded_message, storable

# One for all attempts, so that a task which forks cannot leave it locked in the child. A signal
# handler or a finalizer may log while its own thread holds it.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class Notes:
    """Any thread may use it. It holds only the log that the ledger lacks, and 16 KiB at most."""

    def __init__(self, fire: Fire) -> None:
        self._fire = fire
        self._fraction: float | None = None
        self._message: str | None = None
        self._unsent = bytearray()
        self._log_bytes = 0
        self._serial = self._stored = 0
        self.turn = 0  # the sender's round that last took a note, or first saw one

    @property
    def changed(self) -> bool:
        return self._serial > self._stored

    def set_progress(self, fraction: float | None, message: str | None) -> None:
        message = bounded_message(message)
        with LOCK:
            if (fraction, message) != (self._fraction, self._message):
                self._fraction, self._message = fraction, message
                self._serial += 1

    def add_log(self, text: str) -> None:
        if data := storable(text).encode():
            with LOCK:
                self._unsent += data[-MAX_LOG_BYTES:]
                del self._unsent[:-MAX_LOG_BYTES]
                self._log_bytes += len(data)
                self._serial += 1

    def note(self) -> Note:
        fire = self._fire
        with LOCK:
            return Note(
                job_id=fire.job_id,
                scheduled_for=fire.scheduled_for,
                fence=fire.fence,
                serial=self._serial,
                fraction=self._fraction,
                message=self._message,
                log=self._unsent.decode(errors="ignore"),  # it may begin inside a character
                log_bytes=self._log_bytes,
            )

    def confirm(self, note: Note) -> None:
        """The ledger has this note, or will never take one."""
        with LOCK:
            self._stored = max(self._stored, note.serial)
            since = self._log_bytes - note.log_bytes
            del self._unsent[: max(0, len(self._unsent) - since)]


def size_of(note: Note) -> int:
    """In a request's list."""
    return len(json.encode(note)) + 1


def cut_to(room: int, note: Note) -> Note:
    """The note, with as much of its log's end as a small `max_payload` has room for."""
    while (note.log or note.message) and size_of(note) > room:
        if note.log:
            note = structs.replace(note, log=note.log[len(note.log) // 4 + 1 :])
        elif note.message:
            note = structs.replace(note, message=note.message[: len(note.message) // 2])
    return note
