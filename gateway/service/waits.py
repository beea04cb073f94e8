"""Keeps the callers who wait for jobs to finish, and answers them.

A waiter is a future and a timer. All reading is done here, for many of them at once, and only
what Postgres says is an answer: news merely says which jobs to read.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from ...actors.membership import Membership
from ...actors.open_files import allow_open_files
from ...actors.supervisor import OUTAGE_PAUSE, pause
from ...domain.callers import Call
from ...domain.firing.news import News
from ...domain.ids import as_uuid
from ...domain.jobs.refusals import no_such, wait_seconds
from ...domain.models import FINISHED, Job
from ...domain.problems import OverQuota, Unavailable
from ...domain.timing.durations import Duration
from ...store.database import Database
from ...store.jobs.lists import read_jobs_of_any_tenant
from ...store.jobs.waits import finished_or_gone
from .lookup import job_id_of
from .reads import Reads
from .room import Room
from .views import job_views

MOST_WAITERS = 10_000
TENANT_SHARE = 3 / 4
CHECK_SECONDS = 1.0
# Each job may have a payload of 256 KiB.
READ_BATCH = 64

# A transport's part in a wait. It is called as the wait begins, and ends if the caller goes away.
Departure = Callable[[], Awaitable[object]]


class _Waiter:
    def __init__(self, tenant: str) -> None:
        self.tenant = tenant
        self.is_over = False  # it takes the job as it is
        self.answer: asyncio.Future[Job | None] = asyncio.get_running_loop().create_future()
        self.among = 1  # how many waiters share the answer's memory

    def give(self, job: Job | None, among: int = 1) -> None:
        if not self.answer.done():
            self.among = among
            self.answer.set_result(job)

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


class Waits:
    """An actor. Each waiter is answered once its job has finished, its time is up, or on stop."""

    def __init__(self, db: Database, membership: Membership, reads: Reads) -> None:
        self._db = db
        self._membership = membership
        self._reads = reads
        self._most = MOST_WAITERS
        self._waiters: dict[str, set[_Waiter]] = {}  # by job id
        self._counts: Counter[str] = Counter()  # by tenant
        self.count = 0
        self._unread: dict[str, None] = {}  # job ids, in order
        self._wake = asyncio.Event()
        self._answers = Room()
        self._stopping = False
        membership.listeners.append(self._hear)

    async def job(self, call: Call, ref: str, wait: Duration | None, departure: Departure) -> Job:
        if not (seconds := wait_seconds(wait)):
            return await self._reads.job(call, ref)
        tenant = call.caller.tenant
        if (job_id := as_uuid(ref)) is None:
            async with self._db.session() as session:
                job_id = await job_id_of(session, call, ref)
        if self._stopping:
            return await self._reads.job(call, job_id)
        with self._waiting(tenant, job_id, seconds) as waiter:
            gone = asyncio.ensure_future(departure())
            gone.add_done_callback(lambda _: waiter.give(None))
            try:
                job = await waiter.answer
            finally:
                gone.cancel()
        if job is None:
            raise no_such("job", ref)
        # Each caller gets a copy of its own, so a crowd at large jobs has to take turns.
        size = len(job.payload) + (len(job.last_run.result) if job.last_run else 0)
        await self._answers.for_body(tenant, size, size // waiter.among)
        return job

    async def run(self, stop: asyncio.Event) -> None:
        # Over HTTP a waiter is a socket, and the node needs some for its other work.
        self._most = min(MOST_WAITERS, allow_open_files() // 2)
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._read())
                checking = group.create_task(self._check(stop))
                await stop.wait()
                self._stopping = True
                for job_id, waiters in self._waiters.items():
                    for waiter in waiters:
                        self._end(job_id, waiter)
                self._wake.set()
                checking.cancel()
        finally:
            for waiters in self._waiters.values():
                for waiter in waiters:
                    waiter.fail(Unavailable("the node has stopped waiting; try again"))

    @contextmanager
    def _waiting(self, tenant: str, job_id: str, seconds: float) -> Iterator[_Waiter]:
        if self._counts[tenant] >= (share := int(self._most * TENANT_SHARE)):
            raise OverQuota(
                f"{share:,} of the tenant's requests already wait on this node: try again later",
                code="wait_quota",
                retry_after=1,
            )
        if self.count >= self._most:
            raise Unavailable(f"{self._most:,} requests already wait on this node; try again")
        waiter = _Waiter(tenant)
        waiters = self._waiters.setdefault(job_id, set())
        waiters.add(waiter)
        self._counts[tenant] += 1
        self.count += 1
        timer = asyncio.get_running_loop().call_later(seconds, self._end, job_id, waiter)
        # The first read comes after this, so no ending can fall between the two.
        self._read_soon([job_id])
        try:
            yield waiter
        finally:
            timer.cancel()
            waiters.remove(waiter)
            if not waiters:
                del self._waiters[job_id]
            self.count -= 1
            self._counts[tenant] -= 1
            if not self._counts[tenant]:
                del self._counts[tenant]

    def _end(self, job_id: str, waiter: _Waiter) -> None:
        waiter.is_over = True
        self._read_soon([job_id])

    def _hear(self, news: News) -> None:
        if self._waiters:
            self._read_soon(filter(self._waiters.__contains__, news.finished))

    def _read_soon(self, job_ids: Iterable[str]) -> None:
        self._unread.update(dict.fromkeys(job_ids))
        if self._unread:
            self._wake.set()

    async def _check(self, stop: asyncio.Event) -> None:
        """Finds what lost news would have told."""
        while not await pause(CHECK_SECONDS, stop):
            if self._waiters:
                with suppress(Unavailable):
                    async with self._db.session() as session:
                        found = await finished_or_gone(session, self._waiters)
                    self._read_soon(found)

    async def _read(self) -> None:
        while self._unread or not self._stopping:
            if not self._unread:
                self._wake.clear()
                await self._wake.wait()
                continue
            job_ids = list(islice(self._unread, READ_BATCH))
            for job_id in job_ids:
                del self._unread[job_id]
            # Who comes during the read may know of a later commit, so the next read is theirs.
            asking = {i: list(self._waiters[i]) for i in job_ids if i in self._waiters}
            try:
                if asking:
                    await self._answer(asking)
            except Unavailable as outage:
                await self._sit_out(outage, asking)
            except Exception as error:
                for waiters in asking.values():
                    for waiter in waiters:
                        waiter.fail(error)

    async def _answer(self, asking: dict[str, list[_Waiter]]) -> None:
        async with self._db.session() as session:
            rows = await read_jobs_of_any_tenant(session, list(asking))
            tenants = {row.job.id: row.job.tenant for row in rows}
            wanted = [
                row
                for row in rows
                if row.job.finished or any(waiter.is_over for waiter in asking[row.job.id])
            ]
            jobs = await job_views(session, wanted, self._membership.roster)
        found = {job.job_id: job for job in jobs}
        for job_id, waiters in asking.items():
            job = found.get(job_id)
            for waiter in waiters:
                if waiter.tenant != tenants.get(job_id):
                    waiter.give(None)
                elif job and (waiter.is_over or job.status in FINISHED):
                    waiter.give(job, len(waiters))

    async def _sit_out(self, outage: Unavailable, job_ids: Iterable[str]) -> None:
        """Those whose time is up are told of the outage, and the others wait for its end."""
        self._read_soon(job_ids)
        for job_id in self._unread:
            for waiter in self._waiters.get(job_id, ()):
                if waiter.is_over:
                    waiter.fail(Unavailable(outage.detail))
        if self._stopping:
            self._unread.clear()
        else:
            await asyncio.sleep(OUTAGE_PAUSE)
