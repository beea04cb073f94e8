"""Pauses, resumes, cancels and erases every job that has some labels."""

from collections.abc import AsyncIterator, Callable

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.jobs.checks import parse_labels
from ....domain.jobs.job import StoredJob
from ....domain.models import Cancelled, Counted
from ....domain.problems import Conflict, Invalid
from ....domain.requests import CancelByLabelQuery
from ....store.jobs.definitions import label_texts
from ....store.jobs.lists import rarest_label
from ....store.jobs.selection import Labelled, labelled
from ....store.jobs.stored import lock_jobs
from ....store.lists.orders import LAST_ID
from ....store.session import Session
from ..edits import Edits
from .erasure import Erasure
from .pausing import pause_locked
from .steps import Stepper, Steps


class ByLabel:
    def __init__(
        self, stepper: Stepper, membership: Membership, edits: Edits, erasure: Erasure
    ) -> None:
        self._stepper = stepper
        self._clock = membership.clock
        self._edits = edits
        self._erasure = erasure

    async def set_paused(self, call: Call, label: list[str], *, paused: bool) -> Counted:
        """Counts the jobs that it changes."""
        steps, labels = self._stepper.steps(call, resting=False), _labels(label)
        status = "SCHEDULED" if paused else "PAUSED"
        stuck: set[str] = set()

        async def step(session: Session, job_ids: list[str]) -> int:
            jobs = await _locked(session, call, job_ids, labels)
            changed, left = await pause_locked(session, call, jobs, paused, self._clock.now())
            stuck.update(left)
            return changed

        count = 0
        async for job_ids in _walk(steps, call, labels, lambda job: job.status == status):
            count += await steps.take(step, job_ids)
        if stuck:
            raise Conflict(
                f"{count:,} resumed, and {len(stuck):,} not, such as {min(stuck)}: the stored"
                " `schedule` cannot be read, so give each a new one"
            )
        return Counted(count=count)

    async def cancel(self, call: Call, query: CancelByLabelQuery) -> Cancelled:
        """Counts the jobs that were unfinished, or for an erase all of them."""
        steps = self._stepper.steps(call, resting=query.erase and not query.dry_run)
        labels = _labels(query.label)

        def wanted(job: Labelled) -> bool:
            still_runs = query.abort and bool(job.has_fires) and not query.dry_run
            return query.erase or job.status in ("SCHEDULED", "PAUSED") or still_runs

        async def step(session: Session, job_ids: list[str]) -> int:
            jobs = await _locked(session, call, job_ids, labels)
            return await self._edits.cancel_locked(session, call, jobs, query.abort)

        count = 0
        async for job_ids in _walk(steps, call, labels, wanted):
            if query.dry_run:
                count += len(job_ids)
            elif query.erase:
                count += await self._erasure.erase_all(steps, call, job_ids, labels)
            else:
                count += await steps.take(step, job_ids)
        return Cancelled(count=count)


def _labels(label: list[str]) -> list[str]:
    if labels := label_texts(parse_labels(label)):
        return labels
    raise Invalid("say which jobs are meant, as in `?label=team:billing`", field="label")


async def _walk(
    steps: Steps, call: Call, labels: list[str], wanted: Callable[[Labelled], bool]
) -> AsyncIterator[list[str]]:
    """Newest first, so it ends however many jobs are being created."""
    tenant = call.caller.tenant
    rarest, _ = await steps.take(rarest_label, tenant, labels)
    before: str | None = LAST_ID
    while rarest and before:
        found, before = await steps.take(labelled, tenant, rarest, labels, before)
        if job_ids := [job.id for job in found if wanted(job)]:
            yield job_ids


async def _locked(
    session: Session, call: Call, job_ids: list[str], labels: list[str]
) -> list[StoredJob]:
    """Those that still have the labels."""
    jobs = await lock_jobs(session, call.caller.tenant, job_ids)
    return [job for job in jobs if set(labels) <= set(label_texts(job.definition.labels))]
