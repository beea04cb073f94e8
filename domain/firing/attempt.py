"""An attempt that the ledger has granted, as the code that runs it sees it."""

from datetime import datetime

from msgspec import Struct

from ..ids import fire_id_of
from ..wire import Fire


class Attempt(Struct, gc=False):
    task: str
    fire: Fire
    worker_id: str
    started_at: datetime  # by the Postgres clock

    @property
    def fire_id(self) -> str:
        return fire_id_of(self.fire.job_id, self.fire.scheduled_for)
