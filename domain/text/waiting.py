"""Why a job's fire has not started, as the job itself tells it."""

from collections.abc import Sequence

from ..jobs.definition import Definition
from ..models import Waiting

# How many of the jobs that it waits for a follower names.
NAMED = 10

FOR_CAPACITY = Waiting("capacity", "it is due, and waits for a free slot")
FOR_PREVIOUS_RUN = Waiting("previousRun", "an earlier fire of the job runs, or awaits a retry")
FOR_RETRY = Waiting("retry", "an attempt has failed or snoozed, and the next is not due yet")


def for_hold(task: str) -> Waiting:
    return Waiting("hold", "all tasks are held" if task == "*" else f"the task `{task}` is held")


def for_worker(task: str) -> Waiting:
    return Waiting("worker", f"no live worker offers `{task}`")


def for_jobs(count: int, names: Sequence[str]) -> Waiting:
    named = ", ".join(f"`{name}`" for name in names[:NAMED])
    more = f" and {count - NAMED:,} more" if count > NAMED else ""
    return Waiting("jobs", f"{named}{more} {'has' if count == 1 else 'have'} not finished")


def for_limit(job: Definition, *, of_key: bool) -> Waiting:
    whose = " for this job's key" if of_key else ""
    return Waiting("limit", f"the limit `{job.limit_name}` is used up{whose}")
