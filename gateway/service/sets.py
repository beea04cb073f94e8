"""Applies the recurring jobs of a set, and remembers their definitions in the same transaction.

So of any number of callers with a new definition one puts it, and one with an earlier definition
changes nothing, whatever has become of the job.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from ...actors.membership import Membership
from ...domain.callers import Call
from ...domain.firing.changes import Change
from ...domain.jobs.checks import check_name
from ...domain.jobs.definition import Definition
from ...domain.jobs.job import NewJob, StoredJob
from ...domain.jobs.refusals import NameTaken, finding_the_job
from ...domain.jobs.sets import Past, as_stored, check_owner, define_member, digest_of
from ...domain.models import Application, Applied, AppliedJob
from ...domain.problems import Invalid, Mistakes, Problem
from ...domain.requests import ApplyRequest, JobRequest
from ...domain.text.schedule_warnings import request_warnings
from ...domain.timing.calendars import preview
from ...domain.timing.durations import parse_duration
from ...store.database import Database
from ...store.jobs.applied import forget_oldest, note_applied, read_applied
from ...store.jobs.lists import read_jobs
from ...store.jobs.stored import lock_jobs, lock_names, resolve
from ...store.session import Session
from .access import Access, writer
from .creation import Creation, Order, store_orders
from .edits import Edits, store_changes
from .pacing import paced


class _Wanted(NamedTuple):
    request: JobRequest
    definition: Definition
    digest: bytes

    def is_in(self, past: Past | None) -> bool:
        return past is not None and self.digest in past.digests

    def outcome_if_left(self, job: StoredJob | None, now: datetime) -> Application:
        if job and job.status != "CANCELLED" and self.matches(job):
            return "unchanged"
        return "over" if self.is_over(now) else "kept"

    def matches(self, job: StoredJob) -> bool:
        return as_stored(self.definition, job.definition) == job.definition

    def is_over(self, now: datetime) -> bool:
        return not preview(self.definition.schedule, now, 1)


class Sets:
    def __init__(
        self, db: Database, membership: Membership, access: Access, creation: Creation, edits: Edits
    ) -> None:
        self._db = db
        self._membership = membership
        self._access = access
        self._creation = creation
        self._edits = edits

    async def apply(self, call: Call, request: ApplyRequest) -> Applied:
        writer(call)
        set_name = check_name(request.set_name, "setName")
        waited = None if request.waited is None else parse_duration(request.waited, "waited")
        asked_at = self._membership.clock.now() - (waited or timedelta())
        wanted = await _read(request.jobs, set_name)
        if not request.force and (answer := await self._if_all_known(call, wanted, asked_at)):
            return answer
        with finding_the_job(request.jobs):
            try:
                return await self._put(call, request, set_name, wanted, asked_at)
            except NameTaken:  # a POST or a rename got there first, so now there is a job
                return await self._put(call, request, set_name, wanted, asked_at)

    async def _if_all_known(
        self, call: Call, wanted: Mapping[str, _Wanted], now: datetime
    ) -> Applied | None:
        """Nearly every start of a worker ends here, without a lock or a write."""
        tenant = call.caller.tenant
        async with self._db.session() as session:
            pasts = await read_applied(session, tenant, list(wanted))
            if not all(one.is_in(pasts.get(name)) for name, one in wanted.items()):
                return None
            rows = await read_jobs(session, tenant, await _ids(session, tenant, wanted))
        jobs = {row.job.definition.name: row.job for row in rows}
        items = [
            AppliedJob(name=name, outcome=one.outcome_if_left(jobs.get(name), now))
            async for name, one in paced(wanted.items())
        ]
        return Applied(items=items)

    async def _put(
        self,
        call: Call,
        request: ApplyRequest,
        set_name: str,
        wanted: Mapping[str, _Wanted],
        asked_at: datetime,
    ) -> Applied:
        tenant = call.caller.tenant
        async with self._access.quota_turn(call.caller), self._db.transaction() as session:
            await lock_names(session, tenant, wanted)
            pasts = await read_applied(session, tenant, list(wanted))
            locked = await lock_jobs(session, tenant, await _ids(session, tenant, wanted))
            jobs = {job.definition.name: job for job in locked}
            now = self._membership.clock.now()
            items, noted, mistakes = [], {}, Mistakes()
            created: list[NewJob] = []
            changes: list[Change] = []
            async for number, (name, one) in paced(enumerate(wanted.items())):
                job, past = jobs.get(name), pasts.get(name)
                if is_due := request.force or not one.is_in(past):
                    noted[name] = one.digest
                # Two releases may both have waited for the gateway, and either may come first.
                if request.waited is not None and past and past.asked_at > asked_at:
                    is_due = request.force
                outcome: Application = "unchanged"
                try:
                    if not is_due:
                        outcome = one.outcome_if_left(job, now)
                    elif job and not job.finished:
                        if not request.take_over:
                            check_owner(job.definition, set_name)
                        new = as_stored(one.definition, job.definition)
                        if change := self._edits.change(call, job, new, one.request, now, put=True):
                            changes.append(change)
                            outcome = "updated"
                    elif (outcome := one.outcome_if_left(job, now)) == "kept":
                        paused = one.request.paused is True
                        created.append(self._creation.new_job(call, one.definition, paused=paused))
                        outcome = "created"
                except Problem as problem:
                    mistakes.add(problem.in_job(number))
                is_put = outcome in ("created", "updated")
                warnings = request_warnings(one.request) if is_put else []
                items.append(AppliedJob(name=name, outcome=outcome, warnings=warnings))
            mistakes.refuse()
            await store_changes(session, call, changes, now)
            await store_orders(session, [Order(call.caller, created)])
            await note_applied(session, tenant, noted, asked_at)
            if noted.keys() - pasts.keys():
                await forget_oldest(session, tenant)
        return Applied(items=items)


async def _read(requests: list[JobRequest], set_name: str) -> dict[str, _Wanted]:
    """By name, in the order given."""
    wanted: dict[str, _Wanted] = {}
    mistakes = Mistakes()
    async for number, request in paced(enumerate(requests)):
        try:
            job = define_member(request, set_name)
            assert job.name
            if job.name in wanted:
                raise Invalid(f"the name `{job.name}` is given twice", field="name")
            wanted[job.name] = _Wanted(request, job, digest_of(job))
        except Problem as problem:
            mistakes.add(problem.in_job(number))
    mistakes.refuse()
    return wanted


async def _ids(session: Session, tenant: str, wanted: Mapping[str, _Wanted]) -> list[str]:
    return [job_id for job_id in await resolve(session, tenant, list(wanted)) if job_id]
