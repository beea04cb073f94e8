"""Finds, locks and guards the jobs that a request's `after` names."""

from collections.abc import Sequence
from contextlib import suppress

from ...domain.firing.changes import Change
from ...domain.jobs.job import NewJob
from ...domain.jobs.predecessors import Predecessors, check_after, check_followable
from ...domain.jobs.refusals import job_followed
from ...domain.models import Job
from ...domain.problems import Invalid, TooLarge
from ...domain.requests import JobRequest
from ...store.followers.links import first_awaited, lock_in_order, read_predecessors
from ...store.jobs.stored import resolve
from ...store.session import Session
from .pacing import paced

# They are locked and marked in one transaction.
MOST_FOLLOWED = 20_000


async def find_predecessors(
    session: Session, tenant: str, requests: Sequence[JobRequest]
) -> Predecessors:
    """It locks nothing, and leaves mistakes for whoever defines and binds each job."""
    refs: set[str] = set()
    async for request in paced(requests):
        if request.after:
            with suppress(Invalid):
                refs.update(check_after(request.after).jobs)
    if not refs:
        return Predecessors({})
    if len(refs) > MOST_FOLLOWED:
        raise TooLarge(
            f"the batch follows {len(refs):,} jobs, and the limit is {MOST_FOLLOWED:,}: split it",
            field="jobs",
        )
    ids = dict(zip(refs, await resolve(session, tenant, list(refs)), strict=True))
    jobs = await read_predecessors(session, tenant, {job_id for job_id in ids.values() if job_id})
    stored = {ref: jobs[job_id] for ref, job_id in ids.items() if job_id in jobs}
    return Predecessors(stored, [r.name.strip() for r in requests if isinstance(r.name, str)])


async def lock_predecessors(session: Session, jobs: Sequence[NewJob]) -> None:
    """Keeps what one tenant's new jobs follow from ending, going or changing until the commit."""
    wanted = {job_id for job in jobs for job_id in job.definition.follows}
    if wanted and (wanted := wanted - {job.id for job in jobs}):
        tenant = jobs[0].tenant
        await lock_in_order(session, tenant, wanted)
        found = await read_predecessors(session, tenant, wanted)
        for job_id in sorted(wanted):
            check_followable(found.get(job_id), job_id, "after.jobs")


async def check_not_awaited(session: Session, changes: Sequence[Change]) -> None:
    """A recurring job may never end."""
    recur = [
        new.id
        for old, new, *_ in changes
        if new.definition.schedule.recurring and not old.definition.schedule.recurring
    ]
    if link := await first_awaited(session, recur):
        raise job_followed(link.job_id, link.follower_id)


def add_warnings_of_after(
    views: Sequence[Job], jobs: Sequence[NewJob], predecessors: Predecessors
) -> None:
    followers = {job.id: job.definition for job in jobs if job.definition.after}
    for view in views if followers else ():
        if view.job_id in followers:
            view.warnings += predecessors.warnings(followers[view.job_id])
