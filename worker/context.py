"""What a task may know about its run."""

from datetime import datetime

from ..domain.firing.attempt import Attempt
from ..domain.ids import trace_id_of


class Context:
    """Given to a task that has a parameter named `ctx` or annotated `Context`."""

    __slots__ = ("_attempt", "cancelled")

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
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
    def fence(self) -> int:
        """Higher on every later attempt, so that a store can refuse the writes of a stale one."""
        return self._attempt.fire.fence

    @property
    def worker_id(self) -> str:
        return self._attempt.worker_id

    @property
    def trace_id(self) -> str:
        return trace_id_of(self.fire_id)

    def __repr__(self) -> str:
        return f"<Context task={self.task} fire_id={self.fire_id} attempt={self.attempt}>"
