"""What a form for a job needs to know before it writes. Nothing here locks or changes anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from ...actors.membership import Membership
from ...domain.callers import Call
from ...domain.firing.changes import first_time
from ...domain.jobs.checks import check_name, check_target, check_task
from ...domain.jobs.job import StoredJob
from ...domain.jobs.predecessors import check_after
from ...domain.jobs.refusals import job_followed, name_taken, no_such
from ...domain.jobs.validation import TASK_DEFAULTS, define
from ...domain.models import WEBHOOK, Job
from ...domain.problems import Problem
from ...domain.requests import JobRequest
from ...domain.schedule import normalise
from ...store import backlog
from ...store.database import Database
from ...store.followers.links import first_awaited
from ...store.jobs.dead_letters import has_dead_letter
from ...store.jobs.lists import read_jobs
from ...store.jobs.stored import resolve
from ...store.session import Session
from .access import Access, check_limits_exist, check_task_allowed
from .following import find_predecessors
from .lookup import job_id_of
from .views import job_views

_MOST_SUGGESTED = 500


class Edited(NamedTuple):
    """One reading of a job. Only `view` may be shown: `stored` has its secrets."""

    stored: StoredJob
    view: Job
    can_change: bool


class Drafts:
    def __init__(self, db: Database, membership: Membership, access: Access) -> None:
        self._db = db
        self._membership = membership
        self._access = access

    async def job(self, call: Call, ref: str) -> Edited:
        async with self._db.session() as session:
            job_id = await job_id_of(session, call, ref)
            if not (rows := await read_jobs(session, call.caller.tenant, [job_id])):
                raise no_such("job", ref)
            job = rows[0].job
            correctable = job.status == "FAILED" and await has_dead_letter(session, job.id)
            (view,) = await job_views(session, rows, self._membership.roster)
        return Edited(job, view, correctable or not job.finished)

    async def task_names(self, call: Call) -> list[str]:
        """To suggest, without the cost of counting what waits for each."""
        caller, offered = call.caller, self._membership.roster.executors
        tasks = {task for task in offered if caller.tasks is None or task in caller.tasks}
        async with self._db.session() as session:
            tasks.update(await backlog.tasks_of(session, caller.tenant))
        return sorted(tasks - {WEBHOOK})[:_MOST_SUGGESTED]

    async def mistakes(
        self, call: Call, request: JobRequest, job: StoredJob | None
    ) -> list[Problem]:
        """Of a new job or an edit, some twice. A write stops at the first step that finds any."""
        found: list[Problem] = []
        tenant = call.caller.tenant
        with _noting(found):
            define(request, job.definition if job else None, patch=True)
        with _noting(found):
            if isinstance(request.type, str):
                check_task_allowed(call.caller, check_task(request.type, "type"))
        with _noting(found):
            if isinstance(request.target, str):
                self._access.check_host(check_target(request.target)[1])
        async with self._db.session() as session:
            with _noting(found):
                if request.schedule:
                    timed = replace(TASK_DEFAULTS, schedule=normalise(request.schedule))
                    first_time(timed, self._membership.clock.now(), "")
                    awaitable = [job.id] if job and timed.schedule.recurring else []
                    if link := await first_awaited(session, awaitable):
                        raise job_followed(link.job_id, link.follower_id)
            with _noting(found):
                if isinstance(request.name, str):
                    await _check_free(session, tenant, check_name(request.name, "name"), job)
            with _noting(found):
                if isinstance(request.limit_name, str):
                    name = check_name(request.limit_name, "limitName")
                    await check_limits_exist(session, {(tenant, name)})
            with _noting(found):
                if request.after:
                    follower = replace(TASK_DEFAULTS, after=check_after(request.after))
                    (await find_predecessors(session, tenant, [request])).bind(follower)
        return found


async def _check_free(session: Session, tenant: str, name: str, own: StoredJob | None) -> None:
    (holder,) = await resolve(session, tenant, [name])
    if holder and not (own and own.id == holder):
        rows = await read_jobs(session, tenant, [holder])
        if rows and not rows[0].job.finished:
            raise name_taken(name)


@contextmanager
def _noting(found: list[Problem]) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        found += problem.errors
