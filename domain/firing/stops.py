"""Why an executor stops an attempt, and an attempt that goes on nonetheless."""

from datetime import timedelta
from typing import NamedTuple

from ..timing.durations import format_duration
from ..wire import Outcome

ABORTED = Outcome(
    "CANCELLED",
    error="the job was cancelled or the fire aborted",
    error_code="aborted",
    retry=False,
)
CUT_OFF = Outcome("TIMED_OUT", error="the lease ran out", error_code="executor_lost", lost=True)
INTERRUPTED = Outcome(
    "TIMED_OUT", error="its executor shut down first", error_code="interrupted", lost=True
)
# As an interruption it would cost nothing, and so be repeated for ever.
CANCELLED_UNASKED = Outcome(
    "FAILED", error="other code in its process cancelled the task", error_code="CancelledError"
)


def timed_out(timeout: float) -> Outcome:
    error = f"not done within its timeout of {format_duration(timedelta(seconds=timeout))}"
    return Outcome("TIMED_OUT", error=error, error_code="timeout")


class Overdue(NamedTuple):
    fence: int
    task: str
    job_id: str
    outcome: Outcome  # what it is to be recorded as
    since: float  # by the machine's monotonic clock

    def __str__(self) -> str:
        return f"Task {self.task} of job {self.job_id} has not stopped ({self.outcome.error})"
