"""What a client raises."""

from collections.abc import Sequence

from ..domain.models import Mistake
from ..domain.text.phrases import gist
from ..domain.text.printable import printable
from .answers import Job


class TickwheelError(Exception):
    """A call that was refused or got no answer. Act on `code`; `detail` is for people.

    `status` is the HTTP status, if there was an answer. After `unreachable` or `unavailable` a
    write may have been committed: repeating it with `idempotency_key`, if that is set, is safe.

    `errors` has all the request's mistakes. `detail`, `code` and `field` are those of the first.
    """

    def __init__(
        self,
        detail: str,
        code: str = "internal_error",
        status: int | None = None,
        retry_after: float | None = None,
        field: str | None = None,
        errors: Sequence[Mistake] = (),
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.status = status
        self.retry_after = retry_after
        self.field = field
        self.errors = list(errors) or [Mistake(field, code, detail)]
        self.idempotency_key: str | None = None


class JobFailed(TickwheelError):
    """The job whose result was wanted has failed (`job_failed`) or was cancelled (`job_cancelled`).

    `job` is the finished job. Its `last_run` and `last_failure` have the whole error.
    """

    def __init__(self, job: Job) -> None:
        cancelled, run = job.status == "CANCELLED", job.last_run
        detail = f"the job `{job.name or job.job_id}` {'was cancelled' if cancelled else 'failed'}"
        # The error of an attempt before a cancel is not why the job has ended.
        if run and run.error and (not cancelled or run.status == "SKIPPED"):
            detail += f": {printable(gist(run.error))}"
        super().__init__(detail, "job_cancelled" if cancelled else "job_failed")
        self.job = job

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.job,), self.__dict__
