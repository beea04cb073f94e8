"""A job and its runs as Django's `TaskResult`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...client.answers import Job, Run
from ...client.errors import TickwheelError
from ...client.results import result_of
from ...domain.models import FINISHED
from .api import TaskError, TaskResult, TaskResultStatus
from .calls import AnyTask, TaskCall, as_django_time

if TYPE_CHECKING:
    _Base = TaskResult[Any]
else:
    _Base = TaskResult  # Django's own takes no type argument

# For the ends that no exception of the Task's explains, such as a cancel or a lost worker.
_OTHER_ERROR = "tickwheel.JobFailed"
_CLASS_OF_CODE = {
    "timeout": "builtins.TimeoutError",
    "Fail": "tickwheel.Fail",
    "Retry": "tickwheel.Retry",
}


class _NotWhole(NamedTuple):
    """Stands where the value would, since that is what `refresh()` copies."""

    why: str


class Result(_Base):
    @property
    def return_value(self) -> Any:
        if isinstance(value := super().return_value, _NotWhole):
            raise ValueError(value.why)
        return value


def change(result: Result, **fields: object) -> None:
    """A `TaskResult` is frozen for its users, and backends write to it like this."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def new_result(task: AnyTask, call: TaskCall, job_id: str) -> Result:
    return Result(
        task=task,
        id=job_id,
        status=TaskResultStatus.READY,
        enqueued_at=as_django_time(call.enqueued_at),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=call.args,
        kwargs=call.kwargs,
        backend=call.backend,
        errors=[],
        worker_ids=[],
    )


def result_of_job(task: AnyTask, call: TaskCall, job: Job, runs: Sequence[Run]) -> Result:
    """`runs` are oldest first."""
    result = new_result(task, call, job.job_id)
    if attempts := [run for run in runs if run.started_at]:
        change(
            result,
            started_at=as_django_time(attempts[0].started_at),
            last_attempted_at=as_django_time(attempts[-1].started_at),
            worker_ids=[run.worker_id or "" for run in attempts],
            errors=[_error(run) for run in attempts if run.status in ("FAILED", "TIMED_OUT")],
        )
    if job.status == "RUNNING":
        change(result, status=TaskResultStatus.RUNNING)
    elif job.status in FINISHED:
        _finish(result, job)
    return result


def _finish(result: Result, job: Job) -> None:
    run = job.last_run
    ended = None if run is None or job.status == "CANCELLED" else run.finished_at
    change(result, finished_at=as_django_time(ended or job.updated_at))
    try:
        change(result, status=TaskResultStatus.SUCCESSFUL, _return_value=result_of(job))
    except TickwheelError as error:
        if error.code in ("result_truncated", "invalid_result"):
            change(
                result, status=TaskResultStatus.SUCCESSFUL, _return_value=_NotWhole(error.detail)
            )
            return
        change(result, status=TaskResultStatus.FAILED)
        if job.status == "CANCELLED" or not result.errors:
            detail = f"{error.detail}: {run.error}" if run and error.code == "no_result" else error
            result.errors.append(
                TaskError(exception_class_path=_OTHER_ERROR, traceback=str(detail))
            )


def _error(run: Run) -> TaskError:
    code = run.error_code or ""
    path = code if "." in code else _CLASS_OF_CODE.get(code, _OTHER_ERROR)
    return TaskError(exception_class_path=path, traceback=run.error or "")
