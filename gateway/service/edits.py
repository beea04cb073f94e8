"""Replaces, edits, pauses, resumes and cancels jobs.

Each holds the job's lock until it commits, and voids the job's claims. So once it has answered,
no attempt is granted for what the job was before.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec import UNSET

from ...actors.membership import Membership
from ...domain.callers import Call
from ...domain.firing.changes import Change, asks_for_more, change_of, check_correction, warnings_of
from ...domain.jobs.api_fields import changed_fields
from ...domain.jobs.definition import Definition
from ...domain.jobs.given import WHOLE, given_in
from ...domain.jobs.job import NewJob, StoredJob
from ...domain.jobs.refusals import (
    NameTaken,
    check_version,
    finding_the_job,
    job_finished,
    named,
    names_to_put,
)
from ...domain.jobs.validation import define
from ...domain.models import Batch, Job
from ...domain.problems import Mistakes, Problem
from ...domain.requests import JobRequest
from ...domain.text.content_warnings import content_warnings
from ...store.database import Database
from ...store.fires.edit import cancel_jobs, change_jobs
from ...store.followers.links import lock_in_order
from ...store.jobs.dead_letters import has_dead_letter
from ...store.jobs.events import NewEvent, add_events
from ...store.jobs.lists import read_jobs
from ...store.jobs.stored import lock_jobs, lock_names, resolve
from ...store.session import Session
from .access import Access, check_limits_exist, writer
from .creation import Creation, Order, store_orders
from .following import add_warnings_of_after, check_not_awaited, find_predecessors
from .lookup import locked_job
from .pacing import paced
from .views import add_schedule_warnings, add_warnings, job_views


class Edits:
    def __init__(
        self, db: Database, membership: Membership, access: Access, creation: Creation
    ) -> None:
        self._db = db
        self._membership = membership
        self._access = access
        self._creation = creation

    async def put(self, call: Call, name: str, request: JobRequest) -> tuple[Job, bool]:
        """The job, and whether it is new."""
        views, created = await self._put(call, [named(request, name)], batch=False)
        return views[0], bool(created)

    async def put_batch(self, call: Call, requests: list[JobRequest]) -> Batch:
        with finding_the_job(requests):
            views, _ = await self._put(call, requests, batch=True)
        return Batch(items=views)

    async def update(self, call: Call, ref: str, request: JobRequest) -> Job:
        writer(call)
        async with self._db.transaction() as session:
            job = await locked_job(session, call, ref)
            correctable = job.status == "FAILED" and request.paused is UNSET
            if job.finished and not (correctable and await has_dead_letter(session, job.id)):
                raise job_finished(job)
            now = self._membership.clock.now()
            predecessors = await find_predecessors(session, job.tenant, [request])
            definition = define(request, job.definition, patch=True)
            definition = predecessors.bind(definition, job.definition.after)
            change = self.change(call, job, definition, request, now, put=False)
            if job.finished and change:
                check_correction(change)
            changes = [change] if change else []
            await store_changes(session, call, changes, now)
            return (await self._views(session, call, [job.id], [request], changes))[0]

    async def pause(self, call: Call, ref: str) -> Job:
        return await self.update(call, ref, JobRequest(paused=True))

    async def resume(self, call: Call, ref: str) -> Job:
        return await self.update(call, ref, JobRequest(paused=False))

    async def cancel(self, call: Call, ref: str, *, abort: bool) -> Job:
        writer(call)
        async with self._db.transaction() as session:
            job = await locked_job(session, call, ref)
            await self.cancel_locked(session, call, [job], abort)
            rows = await read_jobs(session, job.tenant, [job.id])
            return (await job_views(session, rows, self._membership.roster))[0]

    async def cancel_locked(
        self, session: Session, call: Call, found: list[StoredJob], abort: bool
    ) -> int:
        done = await cancel_jobs(session, found, self._membership.clock.now(), abort=abort)
        detail = "running attempts are aborted" if abort else None
        await add_events(
            session, call.caller.key_id, [NewEvent(j.id, "cancelled", detail) for j in done]
        )
        return len(done)

    async def _put(
        self, call: Call, requests: list[JobRequest], *, batch: bool
    ) -> tuple[list[Job], list[NewJob]]:
        writer(call)
        names = names_to_put(requests, batch=batch)
        try:
            return await self._upsert(call, names, requests, batch)
        except NameTaken:  # a POST or a rename got there first, so now there is a job to replace
            return await self._upsert(call, names, requests, batch)

    async def _upsert(
        self, call: Call, names: list[str], requests: list[JobRequest], batch: bool
    ) -> tuple[list[Job], list[NewJob]]:
        tenant = call.caller.tenant
        async with self._access.quota_turn(call.caller), self._db.transaction() as session:
            await lock_names(session, tenant, names)
            found = [job_id for job_id in await resolve(session, tenant, names) if job_id]
            predecessors = await find_predecessors(session, tenant, requests)
            if predecessors.stored_ids:  # in one order with the others, or two could deadlock
                await lock_in_order(session, tenant, predecessors.stored_ids.union(found))
            locked = await lock_jobs(session, tenant, found)
            current = {job.definition.name: job for job in locked}
            now = self._membership.clock.now()
            ids: list[str] = []
            created, changes = [], []
            mistakes = Mistakes()
            async for number, (name, request) in paced(
                enumerate(zip(names, requests, strict=True))
            ):
                try:
                    job = current.get(name)
                    check_version(call, job)
                    definition = define(request, job.definition if job else None)
                    definition = predecessors.bind(
                        definition, job.definition.after if job else None
                    )
                    if job is None or (job.finished and asks_for_more(job, definition)):
                        new = self._creation.new_job(
                            call, definition, paused=request.paused is True
                        )
                        created.append(new)
                        ids.append(new.id)
                    else:
                        if not job.finished and (
                            change := self.change(call, job, definition, request, now, put=True)
                        ):
                            changes.append(change)
                        ids.append(job.id)
                    predecessors.add(ids[-1], definition)
                except Problem as problem:
                    mistakes.add(problem.in_job(number) if batch else problem)
            mistakes.refuse()
            await store_changes(session, call, changes, now)
            await store_orders(session, [Order(call.caller, created)])
            views = await self._views(session, call, ids, requests, changes)
            add_warnings_of_after(views, created, predecessors)
            return views, created

    def change(
        self,
        call: Call,
        job: StoredJob,
        definition: Definition,
        request: JobRequest,
        now: datetime,
        *,
        put: bool,
    ) -> Change | None:
        if (definition.task, definition.host) != (job.definition.task, job.definition.host):
            self._access.check_job(call.caller, definition)
        paused = None if request.paused is UNSET else request.paused
        return change_of(job, definition, WHOLE if put else given_in(request), paused, now, put=put)

    async def _views(
        self,
        session: Session,
        call: Call,
        job_ids: list[str],
        requests: list[JobRequest],
        changes: Sequence[Change],
    ) -> list[Job]:
        rows = await read_jobs(session, call.caller.tenant, job_ids)
        views = await job_views(session, rows, self._membership.roster)
        add_warnings(views, call.caller, self._membership.roster)
        add_schedule_warnings(views, requests)
        changed = {change.old.id: change for change in changes}
        for view, row in zip(views, rows, strict=True):
            view.warnings += content_warnings(row.job.definition)
            if change := changed.get(view.job_id):
                waits = row.activity.next_due_at is not None or not row.activity.leased
                view.warnings += warnings_of(change, fires_wait=waits)
        return views


async def store_changes(
    session: Session, call: Call, changes: Sequence[Change], now: datetime
) -> None:
    if not changes:
        return
    limits = {
        (new.tenant, new.definition.limit_name)
        for old, new, *_ in changes
        if new.definition.limit_name != old.definition.limit_name
    }
    await check_limits_exist(session, limits)
    await check_not_awaited(session, changes)
    await change_jobs(session, changes, now)
    events = []
    for old, new, first, _ in changes:
        fields = changed_fields(old.definition, new.definition) | ({"schedule"} if first else set())
        if fields:
            events.append(NewEvent(old.id, "edited", ", ".join(sorted(fields))))
        if new.status != old.status:
            events.append(NewEvent(old.id, "paused" if new.paused else "resumed"))
    await add_events(session, call.caller.key_id, events)
