"""Turns stored jobs into what the API shows."""

import difflib
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache

from ...domain.callers import Caller
from ...domain.claiming.allowance import Allowance
from ...domain.claiming.roster import Roster
from ...domain.holds import ALL_TASKS
from ...domain.jobs.api_fields import field_name
from ...domain.jobs.definition import Definition
from ...domain.jobs.job import NewJob
from ...domain.jobs.predecessors import Predecessors
from ...domain.jobs.views import bare_view, set_waiting
from ...domain.models import WEBHOOK, Job, JobStatus, Waiting
from ...domain.requests import JobRequest
from ...domain.text import waiting
from ...domain.text.content_warnings import content_warnings
from ...domain.text.schedule_warnings import request_warnings
from ...store.fires.allowance import allowance_of
from ...store.followers.links import Awaited, awaited_by
from ...store.jobs.lists import Activity, ListedJob
from ...store.session import Session
from .run_views import run_view

# A fire that is due for less than this is on its way, and not waiting for capacity.
_ON_ITS_WAY = timedelta(seconds=0.5)


def new_job_view(job: NewJob, caller: Caller, roster: Roster, predecessors: Predecessors) -> Job:
    status: JobStatus = "PAUSED" if job.paused else "SCHEDULED"
    view = bare_view(job.id, job.definition, status, 1, job.created_at, job.created_at)
    view.warnings = content_warnings(job.definition)
    if job.definition.after:
        if not job.paused and (names := predecessors.unfinished(job.definition)):
            set_waiting(view, waiting.for_jobs(len(names), names))
    elif not job.paused:
        view.next_run_at = max(job.first, job.created_at)
        if job.first <= job.created_at:
            task = job.definition.task
            if (hold := ALL_TASKS if ALL_TASKS in caller.held else task) in caller.held:
                set_waiting(view, waiting.for_hold(hold))
            elif task not in roster.executors:
                set_waiting(view, waiting.for_worker(task))
    return view


async def job_views(session: Session, rows: Sequence[ListedJob], roster: Roster) -> list[Job]:
    limited = {r.activity.lane for r in rows if r.job.definition.limit_name and _is_due(r.activity)}
    allowance = await allowance_of(session, limited)
    awaited = await awaited_by(session, [row.job for row in rows], waiting.NAMED)
    return [_job_view(row, roster, allowance, awaited.get(row.job.id)) for row in rows]


def _job_view(row: ListedJob, roster: Roster, allowance: Allowance, awaited: Awaited | None) -> Job:
    job, fires = row.job, row.activity
    view = bare_view(
        job.id, job.definition, job.status, job.version, row.created_at, row.updated_at
    )
    view.attempts = fires.running_attempt or row.attempts
    view.overdue = bool(fires.overdue)
    view.failing = fires.last_attempt_failed
    view.last_run = run_view(row.last_run, row.last_run_details) if row.last_run else None
    view.last_failure = (
        run_view(row.last_failure, row.last_failure_details) if row.last_failure else None
    )
    if job.status == "SCHEDULED":
        view.next_run_at = fires.head_at or fires.next_due_at
        for_jobs = waiting.for_jobs(awaited.awaited, awaited.names) if awaited else None
        set_waiting(view, for_jobs or _waiting(job.definition, fires, roster, allowance))
        if fires.leased:
            view.status = "RUNNING" if fires.running_attempt else "CLAIMED"
    for attribute, why in job.unreadable.items():
        view.unreadable.append(field := field_name(attribute))
        view.warnings.append(
            f"the stored `{field}` cannot be read ({why}), and is left as it is: upgrade this"
            f" node if a later release wrote it, or give the job a new `{field}`"
        )
    return view


def add_warnings(views: Sequence[Job], caller: Caller, roster: Roster) -> None:
    known: dict[str, list[str]] = {}
    for view in views:
        task = view.type
        if task == WEBHOOK or task in roster.offered:
            continue
        if task not in known:
            names = roster.offered if caller.tasks is None else roster.offered & set(caller.tasks)
            near = _near(task, names) if len(known) < 10 else []
            advice = f"did you mean `{'` or `'.join(near)}`?" if near else "the job waits for one"
            known[task] = [f"no worker has ever offered the task `{task}`: {advice}"]
        view.warnings += known[task]


def add_schedule_warnings(views: Sequence[Job], requests: Sequence[JobRequest]) -> None:
    for view, request in zip(views, requests, strict=True):
        view.warnings += request_warnings(request)


@lru_cache(maxsize=256)
def _near(task: str, names: frozenset[str]) -> list[str]:
    return difflib.get_close_matches(task, names, n=3)


def _is_due(fires: Activity, since: timedelta = timedelta()) -> bool:
    return fires.free_due_at is not None and fires.free_due_at <= fires.now - since


def _waiting(
    job: Definition, fires: Activity, roster: Roster, allowance: Allowance
) -> Waiting | None:
    if _is_due(fires):
        if fires.hold:
            return waiting.for_hold(fires.hold)
        if job.task not in roster.executors:
            return waiting.for_worker(job.task)
        if rule := allowance.obstacle(fires.lane):
            return waiting.for_limit(job, of_key=rule[0] == "key")
        if _is_due(fires, _ON_ITS_WAY):
            return waiting.FOR_CAPACITY
    if fires.held:
        return waiting.FOR_PREVIOUS_RUN
    return waiting.FOR_RETRY if fires.retrying else None
