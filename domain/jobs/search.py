"""What the dashboard asks of many jobs at once. The API offers neither."""

from typing import Annotated, Literal

from msgspec import Meta, field

from ..models import JobStatus, WaitingReason
from ..requests import MAX_BATCH, JobQuery, Request

Verb = Literal["pause", "resume", "cancel"]
_Number = Annotated[int, Meta(ge=0, le=1 << 53)]


class JobSearch(JobQuery):
    # `any` is for every job with a due fire that has not started.
    waiting_for: Literal["any", WaitingReason] | None = None
    overdue: bool | None = None  # an attempt runs on after its timeout or abort
    job_id: Annotated[list[str], Meta(max_length=MAX_BATCH)] = field(default_factory=list)


class Sweep(Request):
    """How far a count or a change of many jobs has got. It travels from request to request."""

    verb: Verb
    reached: str | None = None  # a cursor. After a request, None means that it is over
    changed: _Number = 0  # or, in a count, would be
    already: _Number = 0  # paused for a pause, not paused for a resume
    finished: _Number = 0
    stuck: _Number = 0  # cannot be resumed, as their schedules cannot be read
    running: _Number = 0  # those among the changed that had an attempt under way

    @property
    def seen(self) -> int:
        return self.changed + self.already + self.finished + self.stuck

    def changes(self, status: JobStatus) -> bool:
        """By a job's stored status."""
        if self.verb == "cancel":
            return status in ("SCHEDULED", "PAUSED")
        return status == ("SCHEDULED" if self.verb == "pause" else "PAUSED")

    def pass_over(self, status: JobStatus) -> None:
        if status in ("SCHEDULED", "PAUSED"):
            self.already += 1
        else:
            self.finished += 1
