"""The schedules of a worker's tasks, in the place of a schedules file."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...client.applying import batches, explain, request_of
from ...client.blocking_client import Client
from ...client.errors import TickwheelError
from ...domain.requests import JobRequest
from ..connection import Exit, Failure, failure_of
from .entries import Entry
from .plan import Plan
from .reading import SchedulesFile
from .source import Source
from .tree import Node
from .variables import Variables

if TYPE_CHECKING:
    from ...worker.worker import Worker


class _Tasks(Source):
    """Each task counts as a line."""

    def __init__(self, name: str, jobs: Sequence[JobRequest]) -> None:
        super().__init__(name, b"")
        self._jobs = jobs

    def at(self, line: int, text: str) -> str:
        return f"the task `{self._jobs[line].type}`: {text}"


def read_tasks(worker: "Worker", called: str) -> SchedulesFile:
    # Imported here, so that applying a file does not load a worker.
    from ...worker.schedules import scheduled_jobs, set_name

    jobs = list(map(request_of, scheduled_jobs(worker.name, worker._offers)))
    source = _Tasks(called, jobs)
    entries = [
        Entry(str(job.name), job, Node(line, {}), Variables(source, {}))
        for line, job in enumerate(jobs)
    ]
    name = None if worker.name is None else set_name(worker.name)
    return SchedulesFile(source, name, entries, [], [], {}, {}, from_worker=True)


def apply_tasks(
    client: Client, plan: Plan, advance: Callable[[int], None], *, take_over: bool
) -> None:
    """Unchanged jobs are sent too, so that the server knows their definitions from now on."""
    changed = {step.entry.name for step in plan.jobs}
    batch: list[JobRequest] = []
    written = False
    try:
        for batch in batches([entry.request for entry in plan.file.jobs]):
            assert plan.file.set_name
            client.apply_set(plan.file.set_name, batch, force=True, take_over=take_over)
            written = True
            advance(sum(job.name in changed for job in batch))
        batch = []
        for job in plan.cancels:
            client.cancel(job.job_id)
            written = True
            advance(1)
    except TickwheelError as error:
        refused = error.status is not None and error.status < 500
        done = "Nothing was applied" if refused and not written else "Some may have been applied"
        cause = explain(error, batch) if batch else error.detail
        message = f"{cause}\n{done}: apply again once that is put right."
        raise Failure(message, Exit(failure_of(error).exit_code)) from None
