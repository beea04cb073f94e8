"""Turns a stored run into what the API shows."""

import msgspec
from msgspec import Raw

from ...domain.ids import fire_id_of, trace_id_of
from ...domain.models import WEBHOOK, Progress, Run
from ...store.jobs.runs import RunningRun, StoredRun
from ...store.notes.details import RunDetails

_NULL = Raw(b"null")


def run_view(run: StoredRun, details: RunDetails) -> Run:
    fire_id = fire_id_of(run.job_id, run.scheduled_for)
    has_progress = details.fraction is not None or details.message is not None
    return Run(
        run_id=str(run.id),
        fire_id=fire_id,
        job_id=run.job_id,
        type=run.task,
        status=run.status,
        attempt=run.attempt,
        scheduled_for=run.scheduled_for,
        started_at=run.started_at,
        finished_at=run.finished_at,
        worker_id=run.worker_id,
        fence_token=run.id if run.started_at else None,
        result=_result(run.result),
        result_truncated=run.result_truncated or _has_cut_body(run),
        error=run.error,
        error_code=run.error_code,
        count=run.occurrences,
        trace_id=trace_id_of(fire_id),
        overdue=isinstance(run, RunningRun) and run.overdue,
        job_name=details.job_name,
        progress=Progress(details.fraction, details.message) if has_progress else None,
        log=details.log.decode(errors="ignore") if details.log else None,
        log_bytes=details.log_bytes or 0,
    )


def _has_cut_body(run: StoredRun) -> bool:
    """A webhook's result says so itself, in its last field."""
    return run.task == WEBHOOK and (run.result or "").endswith(',"truncated":true}')


def _result(text: str | None) -> Raw:
    """Workers write the result, and one that is not JSON must not spoil a whole page."""
    if text is None:
        return _NULL
    try:
        return msgspec.json.decode(text.encode(), type=Raw)
    except (msgspec.DecodeError, RecursionError):
        return Raw(msgspec.json.encode(text))
