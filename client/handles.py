"""A job that was made through its task, and so knows the type of its result."""

from copy import deepcopy
from datetime import timedelta
from typing import TYPE_CHECKING, Generic, NoReturn, TypeVar

from .answers import Job

if TYPE_CHECKING:
    from .enqueuing import Enqueuer

R_co = TypeVar("R_co", covariant=True)


class Handle(Generic[R_co]):
    """What `enqueue` gives. Clients and `after=` take it wherever they take a job."""

    __slots__ = ("_enqueuer", "job")

    def __init__(self, job: Job, enqueuer: "Enqueuer[R_co]") -> None:
        self.job = job
        """The job as it was when it was made."""
        self._enqueuer = enqueuer

    @property
    def job_id(self) -> str:
        return self.job.job_id

    def result(self, timeout: timedelta | str | float | None = None) -> R_co:
        """Waits for the result, and gives it as the task's return annotation says.

        Raises `JobFailed`, `TimeoutError`, or `TickwheelError` if the result is not whole.
        """
        client = self._enqueuer.clients.blocking
        return self._enqueuer.typed(client.result(self.job, timeout=timeout))

    async def aresult(self, timeout: timedelta | str | float | None = None) -> R_co:
        """`result`, for asyncio."""
        client = self._enqueuer.clients.awaited
        return self._enqueuer.typed(await client.result(self.job, timeout=timeout))

    def __reduce__(self) -> NoReturn:
        """A pickle would hold the task's client, and so the API key."""
        raise TypeError(
            "a handle cannot be pickled: pass on its `job_id`, and wait with `Client.result`"
        )

    def __copy__(self) -> "Handle[R_co]":
        return Handle(self.job, self._enqueuer)

    def __deepcopy__(self, memo: dict[int, object]) -> "Handle[R_co]":
        return Handle(deepcopy(self.job, memo), self._enqueuer)

    def __repr__(self) -> str:
        return f"<Handle task={self.job.type} job_id={self.job_id}>"
