"""A client's methods for jobs."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Unpack
from uuid import uuid4

from ..domain.models import (
    Applied,
    AppliedJob,
    Backfilled,
    Batch,
    JobOrder,
    JobStatus,
    Preview,
    RunStatus,
    Triggered,
)
from ..domain.requests import JobRequest
from .answers import Job
from .arguments import (
    Duration,
    Filters,
    JobFields,
    JobOptions,
    JobRef,
    ScheduleFields,
    Time,
    filter_fields,
    given,
    job_body,
    job_ref,
    path_name,
    schedule_body,
    seconds_of,
)
from .calls import Call, Listing, Whole
from .methods import Paged, Single


class JobMethods:
    """`if_version` makes a write fail with `version_mismatch` if the job was edited since."""

    @Single
    def create(
        self,
        type: str | None = None,
        *,
        name: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[JobOptions],
    ) -> Call[Job]:
        """Create a job that runs the task `type`, or calls the URL `target`."""
        body = job_body({**given(type=type, name=name), **options})
        return Call("POST", "/v1/jobs", Job, body, idempotency_key=key_or_new(idempotency_key))

    @Single
    def create_many(
        self, jobs: Iterable[JobFields | JobRequest], *, idempotency_key: str | None = None
    ) -> Call[list[Job]]:
        """Create up to 1,000 jobs, all or none. Each is a dict of the arguments of `create`."""
        body, key = {"jobs": [job_body(job) for job in jobs]}, key_or_new(idempotency_key)
        return Call("POST", "/v1/jobs/batch", Whole(Batch), body, idempotency_key=key)

    @Single
    def put(
        self,
        name: str,
        type: str | None = None,
        *,
        if_version: int | None = None,
        **options: Unpack[JobOptions],
    ) -> Call[Job]:
        """Create or replace the job of this name. An unchanged job is left alone."""
        path, body = f"/v1/jobs/{path_name(name)}", job_body({**given(type=type), **options})
        return Call("PUT", path, Job, body, if_version=if_version, repeatable=not _delayed(body))

    @Single
    def put_many(self, jobs: Iterable[JobFields | JobRequest]) -> Call[list[Job]]:
        """Create or replace up to 1,000 named jobs, all or none."""
        bodies = [job_body(job) for job in jobs]
        repeatable = not any(map(_delayed, bodies))
        return Call("PUT", "/v1/jobs/batch", Whole(Batch), {"jobs": bodies}, repeatable=repeatable)

    @Single
    def apply_set(
        self,
        set_name: str,
        jobs: Iterable[JobFields | JobRequest],
        *,
        force: bool = False,
        take_over: bool = False,
        waited: Duration | None = None,
    ) -> Call[list[AppliedJob]]:
        """Put up to 1,000 recurring jobs, but none as it has been applied before unless `force`."""
        body = given(set_name=set_name, force=force, take_over=take_over, waited=waited)
        body["jobs"] = [job_body(job) for job in jobs]
        return Call("POST", "/v1/sets/apply", Whole(Applied), body, repeatable=True)

    @Single
    def get(self, job: JobRef, *, wait: Duration | None = None) -> Call[Job]:
        """Read a job: at once, or when it has finished or `wait` (60 s at most) is over."""
        return read_job(job, wait)

    @Paged
    def jobs(
        self,
        *,
        status: JobStatus | None = None,
        last_run_status: RunStatus | None = None,
        name_prefix: str | None = None,
        name_contains: str | None = None,
        waiting: bool | None = None,
        failing: bool | None = None,
        limit_name: str | None = None,
        order: JobOrder | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> Listing[Job]:
        """Jobs, newest first, or by name with a filter on it. The times bound `created_at`."""
        query = filter_fields(
            filters,
            status=status,
            last_run_status=last_run_status,
            name_prefix=name_prefix,
            name_contains=name_contains,
            waiting=waiting,
            failing=failing,
            limit_name=limit_name,
            order=order,
        )
        return Listing("/v1/jobs", Job, query, limit)

    @Single
    def update(
        self, job: JobRef, *, if_version: int | None = None, **fields: Unpack[JobFields]
    ) -> Call[Job]:
        """Replace the given fields. A schedule is replaced whole, so repeat its `timezone`."""
        return Call("PATCH", job_path(job), Job, job_body(fields), if_version=if_version)

    @Single
    def cancel(
        self, job: JobRef, *, abort: bool = False, if_version: int | None = None
    ) -> Call[Job]:
        """Cancel future fires and retries, and with `abort` running attempts. History stays."""
        path, query = job_path(job), {"abort": abort}
        return Call("DELETE", path, Job, query=query, if_version=if_version, repeatable=True)

    @Single
    def pause(self, job: JobRef, *, if_version: int | None = None) -> Call[Job]:
        """Hold a job's fires and retries."""
        return Call("POST", job_path(job, "/pause"), Job, if_version=if_version, repeatable=True)

    @Single
    def resume(self, job: JobRef, *, if_version: int | None = None) -> Call[Job]:
        """Let a paused job go on. Occurrences that passed meanwhile do not run; a one-off does."""
        return Call("POST", job_path(job, "/resume"), Job, if_version=if_version, repeatable=True)

    @Single
    def trigger(
        self, job: JobRef, *, idempotency_key: str | None = None, if_version: int | None = None
    ) -> Call[Triggered]:
        """Add one fire, due now."""
        path, key = job_path(job, "/trigger"), key_or_new(idempotency_key)
        return Call("POST", path, Triggered, idempotency_key=key, if_version=if_version)

    @Single
    def backfill(
        self,
        job: JobRef,
        start_time: Time,
        end_time: Time,
        *,
        force: bool = False,
        dry_run: bool = False,
        idempotency_key: str | None = None,
        if_version: int | None = None,
    ) -> Call[Backfilled]:
        """Run the occurrences of a past range; those that succeeded before only with `force`."""
        body = given(start_time=start_time, end_time=end_time, force=force, dry_run=dry_run)
        path, key = job_path(job, "/backfill"), key_or_new(idempotency_key)
        return Call("POST", path, Backfilled, body, idempotency_key=key, if_version=if_version)

    @Single
    def preview(
        self, *, after: Time | None = None, limit: int = 5, **schedule: Unpack[ScheduleFields]
    ) -> Call[list[datetime]]:
        """The first `limit` times at which a schedule would fire, from now or from `after`."""
        body = {"schedule": schedule_body(schedule), **given(after=after, count=limit)}
        return Call("POST", "/v1/schedules/preview", Whole(Preview, "next"), body, repeatable=True)


def read_job(job: JobRef, wait: Duration | None) -> Call[Job]:
    seconds = 0 if wait is None else seconds_of(wait, "wait")
    return Call("GET", job_path(job), Job, query=given(wait=wait), waits=seconds)


def job_path(job: JobRef, rest: str = "") -> str:
    return f"/v1/jobs/{job_ref(job)}{rest}"


def key_or_new(idempotency_key: str | None) -> str:
    return str(uuid4() if idempotency_key is None else idempotency_key)


def _delayed(body: JobRequest | dict[str, Any]) -> bool:
    """Each PUT starts a `delay` again, so a repeat could run the job twice."""
    schedule = body.schedule if isinstance(body, JobRequest) else body.get("schedule")
    if isinstance(schedule, dict):
        return "delay" in schedule
    return getattr(schedule, "delay", None) is not None
