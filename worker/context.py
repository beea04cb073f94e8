"""What a task may know and tell about its run."""

import logging
import math
from datetime import datetime

from ..domain.firing.attempt import Attempt
from ..domain.ids import trace_id_of

log = logging.getLogger(__name__)

# By how much a sum of floats may miss 0 or 1 without remark.
_ROUNDING = 1e-6


class Context:
    """Given to a task that has a parameter named `ctx` or annotated `Context`."""

    __slots__ = ("_attempt", "_warned", "cancelled")

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._warned = False
        self.cancelled = False
        """Set once the run is no longer wanted. A plain function should then return soon."""

    @property
    def task(self) -> str:
        return self._attempt.task

    @property
    def tenant(self) -> str:
        """The name of the tenant that owns the job."""
        return self._attempt.fire.tenant

    @property
    def job_id(self) -> str:
        return self._attempt.fire.job_id

    @property
    def fire_id(self) -> str:
        """The same on every attempt at this fire: the key by which to do something only once."""
        return self._attempt.fire_id

    @property
    def scheduled_for(self) -> datetime:
        """When the fire was meant to run, in UTC. The same on every attempt."""
        return self._attempt.fire.scheduled_for

    @property
    def started_at(self) -> datetime:
        """When this attempt started, by the Postgres clock."""
        return self._attempt.started_at

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return self._attempt.fire.attempt

    @property
    def is_last_attempt(self) -> bool:
        """Whether a failure would find no retry left, as the job stood at the start.

        Snoozes and lost attempts use no retry, so `attempt` cannot tell.
        A node of 0.1.0 gives False.
        """
        return self._attempt.fire.last_attempt

    @property
    def fence(self) -> int:
        """Higher on every later attempt, so that a store can refuse the writes of a stale one."""
        return self._attempt.fire.fence

    @property
    def worker_id(self) -> str:
        return self._attempt.worker_id

    @property
    def trace_id(self) -> str:
        return trace_id_of(self.fire_id)

    def progress(self, fraction: float | None = None, message: str | None = None) -> None:
        """Shows how far the run is: a `fraction` from 0 to 1, a short `message`, or both.

        It replaces what was shown before, and never waits. Any thread may call it, at any rate.
        """
        if fraction is not None:
            if not hasattr(fraction, "__float__"):
                raise TypeError(
                    f"the fraction is a number from 0 to 1, not {type(fraction).__name__}:"
                    ' write ctx.progress(0.4, "shard 20") or ctx.progress(message="shard 20")'
                )
            fraction = self._within_range(float(fraction))
        self._show(fraction, None if message is None else str.__str__(str(message)))

    def _within_range(self, fraction: float) -> float | None:
        """A wrong estimate of the total is no reason to fail the work itself."""
        if not -_ROUNDING <= fraction <= 1 + _ROUNDING and not self._warned:
            self._warned = True
            log.warning(
                "Task %s gave %r as its progress, which goes from 0 to 1", self.task, fraction
            )
        return None if math.isnan(fraction) else min(max(0.0, fraction), 1.0)

    def _show(self, fraction: float | None, message: str | None) -> None:
        self._attempt.open_notes().set_progress(fraction, message)

    def __repr__(self) -> str:
        return f"<Context task={self.task} fire_id={self.fire_id} attempt={self.attempt}>"
