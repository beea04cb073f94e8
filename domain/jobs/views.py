"""A job as the API shows it."""

from datetime import datetime

from ..models import Job, JobStatus, Waiting
from .api_fields import job_arguments
from .definition import Definition


def bare_view(
    job_id: str,
    job: Definition,
    status: JobStatus,
    version: int,
    created_at: datetime,
    updated_at: datetime,
) -> Job:
    """With nothing yet of its fires and runs."""
    return Job(
        job_id=job_id,
        **job_arguments(job),
        paused=status == "PAUSED",
        status=status,
        next_run_at=None,
        attempts=0,
        last_run=None,
        last_failure=None,
        waiting_for=None,
        version=version,
        created_at=created_at,
        updated_at=updated_at,
        warnings=[],
    )


def set_waiting(view: Job, why: Waiting | None) -> None:
    """Released clients know no other values of `waitingFor`."""
    view.waiting = why
    if why:
        reason = why.reason
        view.waiting_for = (
            "limit" if reason == "hold" else "previousRun" if reason == "jobs" else reason
        )
