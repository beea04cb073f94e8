"""Turns stored jobs and runs into what the API shows."""

import difflib
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import msgspec
from asyncpg import Record
from msgspec import Raw

from ...domain.callers import Caller
from ...domain.claiming.roster import Roster
from ...domain.ids import fire_id_of, trace_id_of
from ...domain.jobs.api_fields import job_arguments
from ...domain.jobs.definition import Definition
from ...domain.models import WEBHOOK, Job, JobStatus, Run, WaitingFor
from ...store.database import Session
from ...store.jobs.stored import NewJob, stored_job
from ...store.limits import LimitKey, limit_states

# A fire that is due for less than this is on its way, and not waiting for capacity.
_ON_ITS_WAY = timedelta(seconds=0.5)
_NULL = Raw(b"null")


def run_view(job_id: str, row: Any) -> Run:
    fire_id = fire_id_of(job_id, row["scheduled_for"])
    return Run(
        run_id=str(row["id"]),
        fire_id=fire_id,
        job_id=job_id,
        type=row["task"],
        status=row["status"],
        attempt=row["attempt"],
        scheduled_for=row["scheduled_for"],
        started_at=row["started_at"],
        finished_at=row.get("finished_at"),
        worker_id=row["worker_id"],
        fence_token=row["id"] if row["started_at"] else None,
        result=_result(row.get("result")),
        result_truncated=row.get("result_truncated", False),
        error=row.get("error"),
        error_code=row.get("error_code"),
        count=row.get("occurrences", 1),
        trace_id=trace_id_of(fire_id),
    )


def new_job_view(job: NewJob, roster: Roster) -> Job:
    status: JobStatus = "PAUSED" if job.paused else "SCHEDULED"
    view = _job(job.id, job.definition, status, 1, job.created_at, job.created_at)
    if not job.paused:
        view.next_run_at = max(job.first, job.created_at)
        if job.first <= job.created_at and job.definition.task not in roster.executors:
            view.waiting_for = "worker"
    return view


async def job_views(session: Session, rows: Sequence[Record], roster: Roster) -> list[Job]:
    """For rows of `job_lists`."""
    full: set[LimitKey] = set()
    if limited := {(r["tenant"], r["limit_name"]) for r in rows if r["limit_name"] and _is_due(r)}:
        now, states = await limit_states(session, limited)
        full = {key for key, state in states.items() if state.room(now) <= state.claimed}
    views = []
    for row in rows:
        job = stored_job(row)
        status = row["status"]
        view = _job(
            job.id, job.definition, status, job.version, row["created_at"], row["updated_at"]
        )
        view.attempts = row["running_attempt"] or row["attempts"]
        view.last_run = row["last_run"] and run_view(job.id, row["last_run"])
        view.last_failure = row["last_failure"] and run_view(job.id, row["last_failure"])
        if status == "SCHEDULED":
            view.next_run_at = row["head_at"] or row["next_due_at"]
            view.waiting_for = _waiting_for(row, roster, full)
            if row["leased"]:
                view.status = "RUNNING" if row["running_attempt"] else "CLAIMED"
        views.append(view)
    return views


def add_warnings(views: Sequence[Job], caller: Caller, roster: Roster) -> None:
    known: dict[str, list[str]] = {}
    for view in views:
        task = view.type
        if task == WEBHOOK or task in roster.offered:
            continue
        if task not in known:
            names = roster.offered if caller.tasks is None else roster.offered & set(caller.tasks)
            near = _near(task, names) if len(known) < 10 else []
            mend = f"did you mean `{'` or `'.join(near)}`?" if near else "the job waits for one"
            known[task] = [f"no worker has ever offered the task `{task}`: {mend}"]
        view.warnings = known[task]


@lru_cache(maxsize=256)
def _near(task: str, names: frozenset[str]) -> list[str]:
    return difflib.get_close_matches(task, names, n=3)


def _job(
    job_id: str,
    job: Definition,
    status: JobStatus,
    version: int,
    created_at: datetime,
    updated_at: datetime,
) -> Job:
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


def _is_due(row: Record, since: timedelta = timedelta()) -> bool:
    return row["free_due_at"] is not None and bool(row["free_due_at"] <= row["now"] - since)


def _waiting_for(row: Record, roster: Roster, full: set[LimitKey]) -> WaitingFor | None:
    if _is_due(row):
        if row["task"] not in roster.executors:
            return "worker"
        if (row["tenant"], row["limit_name"]) in full:
            return "limit"
        if _is_due(row, _ON_ITS_WAY):
            return "capacity"
    if row["held"]:
        return "previousRun"
    return "retry" if row["retrying"] else None


def _result(text: str | None) -> Raw:
    """Workers write the result, and one that is not JSON must not spoil a whole page."""
    if text is None:
        return _NULL
    try:
        return msgspec.json.decode(text.encode(), type=Raw)
    except (msgspec.DecodeError, RecursionError):
        return Raw(msgspec.json.encode(text))
