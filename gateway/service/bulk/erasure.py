"""Erases jobs: cancels them, stops their attempts, and removes all that Postgres holds of them.

Each step locks the jobs and goes through all that may be left, until it has done a step's worth.
Their own rows go in the step that finds nothing else. So nothing can be added behind its back, and
a job that is half erased can still be found by whoever asks again.
"""

from collections.abc import AsyncIterator, Sequence

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.ids import as_uuid
from ....domain.jobs.refusals import check_conditions, no_such
from ....domain.models import Job
from ....domain.text.phrases import counted
from ....store.jobs.selection import STEP, ever_named
from ....store.jobs.stored import resolve
from ....store.lists.orders import LAST_ID
from ....store.session import Session
from ....store.upkeep.erasure import (
    Doomed,
    erase_fires,
    erase_from_alerts,
    erase_history,
    lock_to_erase,
)
from ....store.upkeep.retention import remove_jobs
from ..idempotency import erase_from_answers, erased_view
from ..lookup import existing_name
from .steps import Stepper, Steps


class Erasure:
    def __init__(self, stepper: Stepper, membership: Membership) -> None:
        self._stepper = stepper
        self._clock = membership.clock

    async def erase(self, call: Call, ref: str, *, dry_run: bool) -> Job:
        """A name stands for every job that has had it. The answer's warning says how many."""
        steps = self._stepper.steps(call, resting=not dry_run)
        name = None if as_uuid(ref) else existing_name("job", ref)

        async def first_step(session: Session) -> tuple[Doomed, bool]:
            job = await _lock_meant(session, call, name or ref)
            return job, not dry_run and await self._advance(session, call, [job], set())

        job, gone = await steps.take(first_step)
        if not (gone or dry_run):
            await self.erase_all(steps, call, [job.id])
        count = 1
        if name:
            async for job_ids in _walk(steps, call, name):
                if others := [job_id for job_id in job_ids if job_id != job.id]:
                    count += len(others) if dry_run else await self.erase_all(steps, call, others)
        which = f"{counted(count, 'job')} that had the name `{name}`" if name else f"job {job.id}"
        return erased_view(job.id, job.task, f"{'would erase' if dry_run else 'erased'} {which}")

    async def erase_all(
        self, steps: Steps, call: Call, job_ids: Sequence[str], labels: Sequence[str] = ()
    ) -> int:
        """Erases those that still have the labels, and counts them."""
        clean: set[str] = set()

        async def step(session: Session) -> tuple[int | None, set[str]]:
            keys = set(clean)  # which count only once the step has committed
            jobs = await lock_to_erase(session, call.caller.tenant, job_ids, labels)
            gone = not jobs or await self._advance(session, call, jobs, keys)
            return len(jobs) if gone else None, keys

        count = None
        while count is None:
            count, clean = await steps.take(step)
        return count

    async def _advance(
        self, session: Session, call: Call, jobs: Sequence[Doomed], clean_keys: set[str]
    ) -> bool:
        """Says whether the jobs are gone."""
        tenant, job_ids = call.caller.tenant, [job.id for job in jobs]
        gone = (
            await erase_fires(session, tenant, jobs, self._clock.now())
            and await erase_history(session, job_ids)
            and await erase_from_alerts(session, tenant, job_ids)
            and await erase_from_answers(session, tenant, job_ids, clean_keys)
        )
        if gone:
            await remove_jobs(session, job_ids)
        return gone


async def _lock_meant(session: Session, call: Call, ref: str) -> Doomed:
    """The job that `ref` means in any request, or else the newest that was renamed from it."""
    tenant = call.caller.tenant
    (job_id,) = await resolve(session, tenant, [ref])
    job_ids = [job_id] if job_id else (await ever_named(session, tenant, ref, LAST_ID))[:1]
    for job in await lock_to_erase(session, tenant, job_ids, ()):
        check_conditions(call, "job", exists=True, version=job.version)
        return job
    raise no_such("job", ref)


async def _walk(steps: Steps, call: Call, name: str) -> AsyncIterator[list[str]]:
    before: str | None = LAST_ID
    while before:
        job_ids = await steps.take(ever_named, call.caller.tenant, name, before)
        before = job_ids[-1] if len(job_ids) == STEP else None
        yield job_ids
