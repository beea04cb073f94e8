"""An attempt that the ledger has granted, as the code that runs it sees it."""

from datetime import datetime

from msgspec import Struct

from ..ids import fire_id_of
from ..wire import Fire, Outcome
from .notes import LOCK, Notes


class Attempt(Struct, gc=False):
    task: str
    fire: Fire
    worker_id: str
    started_at: datetime  # by the Postgres clock
    notes: Notes | None = None  # most attempts make none
    stopped: Outcome | None = None  # why, once its executor has stopped it
    leeway: float = 0.0  # seconds that its handler may take over stopping before it is overdue

    @property
    def fire_id(self) -> str:
        return fire_id_of(self.fire.job_id, self.fire.scheduled_for)

    def open_notes(self) -> Notes:
        with LOCK:
            if self.notes is None:
                self.notes = Notes(self.fire)
            return self.notes
