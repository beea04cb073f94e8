"""A client's methods that may change any number of jobs. A node works through them in steps."""

from ..domain.models import Cancelled, Counted
from .answers import Job
from .arguments import JobRef, Labels, filter_fields, given
from .calls import IN_STEPS, Call
from .job_methods import job_path
from .methods import Single


class BulkMethods:
    """Each waits an hour beyond `timeout`. After a failure, calling again does the rest."""

    @Single
    def pause_many(self, labels: Labels) -> Call[Counted]:
        """Pause every job that has all these labels. Counts those that were not paused."""
        return _set_paused(labels, True)

    @Single
    def resume_many(self, labels: Labels) -> Call[Counted]:
        """Resume every paused job that has all these labels."""
        return _set_paused(labels, False)

    @Single
    def cancel_many(
        self, labels: Labels, *, abort: bool = False, dry_run: bool = False
    ) -> Call[Cancelled]:
        """Cancel every job that has all these labels."""
        # A node of 0.1.0 refuses `dryRun`, whatever its value.
        query = filter_fields({"labels": labels}, abort=abort, dry_run=dry_run or None)
        return Call("DELETE", "/v1/jobs", Cancelled, query=query, extra_time=IN_STEPS)

    @Single
    def erase(
        self, job: JobRef, *, dry_run: bool = False, if_version: int | None = None
    ) -> Call[Job]:
        """Stop a job and remove all that is held of it. A name takes every job that has had it."""
        path, query = job_path(job), given(erase=True, dry_run=dry_run)
        return Call("DELETE", path, Job, query=query, if_version=if_version, extra_time=IN_STEPS)

    @Single
    def erase_many(self, labels: Labels, *, dry_run: bool = False) -> Call[Cancelled]:
        """Erase every job that has all these labels, finished ones too."""
        query = filter_fields({"labels": labels}, erase=True, dry_run=dry_run)
        return Call("DELETE", "/v1/jobs", Cancelled, query=query, extra_time=IN_STEPS)


def _set_paused(labels: Labels, paused: bool) -> Call[Counted]:
    query = filter_fields({"labels": labels})
    return Call("PATCH", "/v1/jobs", Counted, {"paused": paused}, query, extra_time=IN_STEPS)
