"""Creates jobs. Requests that arrive together share one commit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from msgspec import json

from ...actors.membership import Membership
from ...domain.callers import Answer, Call, Caller
from ...domain.firing.changes import first_time
from ...domain.ids import JobIds
from ...domain.jobs.definition import Definition
from ...domain.jobs.job import NewJob
from ...domain.jobs.predecessors import Predecessors
from ...domain.jobs.refusals import finding_the_job
from ...domain.jobs.validation import define
from ...domain.models import Batch, Job
from ...domain.problems import Mistakes, Problem, Unavailable
from ...domain.requests import JobRequest
from ...store.batcher import Batcher
from ...store.database import Database
from ...store.jobs.idempotency import Keyed, find_keys, take_keys
from ...store.jobs.stored import insert_jobs
from ...store.session import Session
from .access import Access, check_limits_exist, check_quotas, writer
from .following import add_warnings_of_after, find_predecessors, lock_predecessors
from .idempotency import first_answer, keyed
from .pacing import paced
from .views import add_schedule_warnings, add_warnings, new_job_view

T = TypeVar("T")


class Order(NamedTuple):
    caller: Caller
    jobs: list[NewJob]
    key: Keyed | None = None


class Creation:
    def __init__(self, db: Database, membership: Membership, access: Access) -> None:
        self._db = db
        self._membership = membership
        self._access = access
        self._ids = JobIds()
        # A quota is checked under its tenant's row lock, which no other tenant must wait for. So
        # each tenant that has one commits apart, as do its followers, which wait for the locks of
        # what they follow. The others commit together, under None.
        self._orders: defaultdict[str | None, Batcher[Order, Keyed | None]] = defaultdict(
            lambda: Batcher("new jobs", self._commit, batch=1000, mailbox=50_000)
        )

    async def create(self, call: Call, request: JobRequest) -> Answer[Job]:
        return await self._create(call, [request], Job, lambda views: views[0])

    async def create_batch(self, call: Call, requests: list[JobRequest]) -> Answer[Batch]:
        with finding_the_job(requests):
            return await self._create(call, requests, Batch, lambda views: Batch(items=views))

    def new_job(self, call: Call, definition: Definition, *, paused: bool) -> NewJob:
        now, (job_id,) = self._ids.take(self._membership.clock.now(), 1)
        return self._new_job(call, job_id, now, definition, paused)

    def _new_job(
        self, call: Call, job_id: str, now: datetime, definition: Definition, paused: bool
    ) -> NewJob:
        caller = call.caller
        self._access.check_job(caller, definition)
        first = first_time(definition, now, job_id)
        return NewJob(
            job_id, caller.tenant, definition, paused, now, first, caller.key_id, call.traceparent
        )

    async def _create(
        self,
        call: Call,
        requests: list[JobRequest],
        kind: type[T],
        answer_of: Callable[[list[Job]], T],
    ) -> Answer[T]:
        caller, roster = writer(call), self._membership.roster
        key = keyed(call, kind.__name__, requests)
        predecessors = Predecessors({})
        if follows := any(request.after for request in requests):
            async with self._db.session() as session:
                predecessors = await find_predecessors(session, caller.tenant, requests)
        now, ids = self._ids.take(self._membership.clock.now(), len(requests))
        jobs: list[NewJob] = []
        try:
            found = Mistakes()
            async for number, (job_id, request) in paced(
                enumerate(zip(ids, requests, strict=True))
            ):
                try:
                    paused, definition = request.paused is True, define(request)
                    if follows:
                        definition = predecessors.bind(definition)
                        predecessors.add(job_id, definition)
                    jobs.append(self._new_job(call, job_id, now, definition, paused))
                except Problem as problem:
                    found.add(problem.in_job(number) if kind is Batch else problem)
            found.refuse()
        except Problem as problem:
            # What was right at first may be wrong by now, such as an `endAt` that has passed.
            if key and not isinstance(problem, Unavailable):
                async with self._db.session() as session:
                    if stored := await find_keys(session, [key]):
                        return first_answer(key, stored[0], kind)
            raise
        views = [new_job_view(job, caller, roster, predecessors) for job in jobs]
        add_warnings(views, caller, roster)
        add_schedule_warnings(views, requests)
        add_warnings_of_after(views, jobs, predecessors)
        answer = answer_of(views)
        order = Order(
            caller, jobs, key and key._replace(answer=json.encode(answer), created_at=now)
        )
        size = sum(1 + len(job.definition.payload) // 4096 for job in jobs)
        if follows:
            size += sum(len(job.definition.follows) for job in jobs) // 10
        apart = caller.tenant if follows or caller.max_active_jobs is not None else None
        earlier = await self._orders[apart].submit(order, size)
        return first_answer(key, earlier, kind) if key and earlier else Answer(answer)

    async def _commit(self, orders: list[Order]) -> list[Keyed | None]:
        async with self._db.transaction() as session:
            keys = [order.key for order in orders if order.key]
            taken = iter(await take_keys(session, keys) if keys else ())
            earlier = [order.key and next(taken) for order in orders]
            await store_orders(session, [o for o, e in zip(orders, earlier, strict=True) if not e])
        return earlier


async def store_orders(session: Session, orders: Sequence[Order]) -> None:
    """Orders with followers must all be one tenant's."""
    new = [job for order in orders for job in order.jobs]
    await lock_predecessors(session, new)
    await check_limits_exist(session, {(job.tenant, job.definition.limit_name) for job in new})
    await check_quotas(session, [(order.caller, len(order.jobs)) for order in orders])
    if new:
        await insert_jobs(session, new)
