"""Waiting for a job to finish, and what it gave. Nothing here does I/O."""

import math
import random
import time
from collections.abc import Callable
from typing import Any

from ..domain.models import FINISHED
from ..domain.models import Job as AnyJob
from ..domain.requests import LONGEST_WAIT_SECONDS
from .answers import Job
from .arguments import Duration, JobRef, job_ref, seconds_of
from .calls import Call, NoAnswer, Request, Response, Tries
from .errors import JobFailed, TickwheelError
from .handles import Handle
from .job_methods import read_job

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 2.0
# How long after the end of a wait its last answer may come.
GRACE = 5.0

_PASSING = ("unreachable", "unavailable", "rate_quota", "wait_quota")


class Wait:
    """One call of `wait`: send `request()`, give the reply to `after`, and so on."""

    def __init__(
        self,
        job: JobRef,
        timeout: Duration | None,
        tries_of: Callable[[Call[Job]], Tries[Job]],
        retries: int,
    ) -> None:
        self._ref = job_ref(job)
        self._seconds = _seconds(timeout)
        self._deadline = time.monotonic() + self._seconds
        self._tries_of = tries_of
        # A name may pass to another job, and a wrong URL must not be tried for ever. So the waiting
        # begins only when the job has been seen.
        self._seen = isinstance(job, AnyJob | Handle)
        self._retries = retries
        self._setbacks = 0

    def request(self) -> Request:
        now = time.monotonic()
        left = max(0, self._deadline - now)
        seconds = min(left, LONGEST_WAIT_SECONDS) if self._seen else 0
        self._due = now + seconds
        self._tries = self._tries_of(read_job(self._ref, math.ceil(seconds * 1000) / 1000 or None))
        request = self._tries.request
        return request._replace(
            timeout=min(request.timeout, left + GRACE), whole_wait=self._seconds
        )

    def after(self, reply: Response | NoAnswer) -> Job | float:
        """The finished job, or the seconds until the next request."""
        now = time.monotonic()
        if isinstance(reply, Response) and reply.succeeded:
            job = self._tries.value(reply)
            if job.status in FINISHED:
                return job
            self._ref, self._seen = job.job_id, True
            if now >= self._deadline:
                raise self._timed_out(f"is still {job.status}")
            if now < self._due:  # as from a node that is stopping
                return self._pause(now)
            self._setbacks = 0
            return 0.0
        error = self._tries.error(reply)
        if error.code not in _PASSING or (not self._seen and self._setbacks >= self._retries):
            raise error
        if now >= self._deadline:
            raise self._timed_out(f"could not be read ({error.detail})") from error
        return self._pause(now, error.retry_after or 0)

    def _pause(self, now: float, least: float = 0) -> float:
        pause = min(FIRST_PAUSE * 2 ** min(self._setbacks, 10), LONGEST_PAUSE)
        self._setbacks += 1
        return min(least + pause * random.uniform(0.5, 1), self._deadline - now)

    def _timed_out(self, how: str) -> TimeoutError:
        return TimeoutError(f"after {self._seconds:g} s, the job `{self._ref}` {how}")


def result_of(job: Job) -> Any:
    """The whole result of a finished job. Whatever is less than that raises."""
    if job.status in ("FAILED", "CANCELLED"):
        raise JobFailed(job)
    run, named = job.last_run, f"the job `{job.name or job.job_id}`"
    if job.status != "SUCCEEDED" or run is None or run.status != "SUCCEEDED":
        why = f"its last run is {run.status}" if run else "it has had no run"
        raise TickwheelError(f"{named} is {job.status} and has no result: {why}", "no_result")
    if run.error_code == "invalid_result":
        raise TickwheelError(f"{named}: {run.error}", "invalid_result")
    if run.result_truncated:
        raise TickwheelError(
            f"{named} succeeded, but its result was cut, and `last_run.result` has only a part:"
            " store large results elsewhere, and return where they are",
            "result_truncated",
        )
    return run.result


def _seconds(timeout: Duration | None) -> float:
    """What is left of a caller's own deadline may be below zero, and then means one look."""
    if timeout is None or timeout == math.inf:
        return math.inf
    if isinstance(timeout, int | float) and timeout <= 0:
        return 0
    return max(0, seconds_of(timeout, "timeout"))
