"""A run as it is stored: a row of history, a job's own copy of one, or a running fire."""

from datetime import datetime

from msgspec import Struct

from ...domain.models import RunStatus


class StoredRun(Struct, gc=False):
    tenant: str
    job_id: str
    id: int  # the fence, if the run started
    task: str
    scheduled_for: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempt: int
    status: RunStatus
    occurrences: int = 1
    worker_id: str | None = None
    result: str | None = None  # JSON
    result_truncated: bool = False
    error: str | None = None
    error_code: str | None = None


class RunningRun(StoredRun, gc=False):
    overdue: bool = False
