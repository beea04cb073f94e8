"""What is known of one fire: where it stands, and the attempts that were made at it."""

from datetime import datetime
from typing import NamedTuple

from ..ids import fire_id_of
from ..models import DeadLetter, Run
from .fires import Origin
from .turns import HEADS, FireState


class OpenFire(NamedTuple):
    """A fire that has not ended."""

    job_id: str
    scheduled_for: datetime
    due_at: datetime
    lane: str
    state: FireState
    origin: Origin
    attempts: int  # that have started
    fence: int | None
    started_at: datetime | None
    dropped: bool  # its running attempt is not to be retried
    aborted: bool  # its running attempt has been told to stop

    @property
    def fire_id(self) -> str:
        return fire_id_of(self.job_id, self.scheduled_for)

    @property
    def is_head(self) -> bool:
        return self.state in HEADS

    @property
    def awaits_retry(self) -> bool:
        return self.attempts > 0 and self.started_at is None

    @property
    def can_be_aborted(self) -> bool:
        """A head also stands for all later occurrences."""
        return not (self.is_head or self.aborted)


class Retry(NamedTuple):
    due_at: datetime
    after: Run | None  # the attempt that failed or snoozed, if history still has it


class Story(NamedTuple):
    fire_id: str
    scheduled_for: datetime
    open: OpenFire | None
    runs: list[Run]  # newest first
    letter: DeadLetter | None

    @property
    def latest(self) -> Run | None:
        return next(iter(self.runs), None)

    @property
    def retry(self) -> Retry | None:
        if not (self.open and self.open.awaits_retry):
            return None
        attempt = self.open.attempts
        return Retry(self.open.due_at, next((r for r in self.runs if r.attempt == attempt), None))
