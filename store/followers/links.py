"""Which jobs wait for which: what requests add, change and read. `countdown.py` frees them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...domain.firing.changes import Change
from ...domain.firing.following import Link
from ...domain.jobs.job import NewJob, StoredJob
from ...domain.jobs.predecessors import Predecessor
from ..jobs.definitions import UNREADABLE, read_schedule
from ..session import Session
from ..statements import column, listed, statements_of

SQL = statements_of(__file__)


class Awaited(NamedTuple):
    job_id: str
    awaited: int
    names: list[str]  # of the first few, or their ids


async def read_predecessors(
    session: Session, tenant: str, job_ids: Collection[str]
) -> dict[str, Predecessor]:
    """By id. Those that do not exist, or are another tenant's, are left out."""
    rows = await session.records(SQL["read_predecessors"], tenant=tenant, job_ids=listed(job_ids))
    return {
        job_id: Predecessor(job_id, name, _is_one_off(schedule), status, ending)
        for job_id, name, schedule, status, ending in rows
    }


def _is_one_off(schedule: str) -> bool:
    try:
        return not read_schedule(schedule).recurring
    except UNREADABLE:
        return False


async def lock_in_order(session: Session, tenant: str, job_ids: Collection[str]) -> None:
    """Like `lock_jobs`, without reading them."""
    await session.run(SQL["lock_in_order"], tenant=tenant, job_ids=listed(sorted(set(job_ids))))


async def add_followers(session: Session, jobs: Sequence[NewJob]) -> None:
    """For jobs that have just been inserted. Those that they follow must be locked, or as new."""
    session.news.endings += await session.column(
        SQL["add_followers"],
        job_ids=[job.id for job in jobs],
        times=[max(job.first, job.created_at) for job in jobs],
        predecessors=listed({job_id for job in jobs for job_id in job.definition.follows}),
    )


async def retime_followers(session: Session, changes: Sequence[Change]) -> set[str]:
    """Gives those of one tenant's locked jobs that still wait, having set their new times."""
    if not (changes := [change for change in changes if change.old.is_follower]):
        return set()
    waiting = await session.column(
        SQL["retime_followers"],
        tenant=changes[0].old.tenant,
        job_ids=[change.old.id for change in changes],
        firsts=[change.first for change in changes],
    )
    return set(waiting)


async def drop_followers(session: Session, jobs: Collection[StoredJob]) -> None:
    """These locked jobs of one tenant wait no longer, and get no fire."""
    if found := [job for job in jobs if job.is_follower]:
        job_ids = [job.id for job in found]
        await session.run(SQL["drop_followers"], tenant=found[0].tenant, job_ids=job_ids)


async def first_awaited(session: Session, job_ids: Sequence[str]) -> Link | None:
    """One of these jobs that another waits for."""
    links = await session.rows(SQL["first_awaited"], Link, job_ids=job_ids) if job_ids else []
    return next(iter(links), None)


async def awaited_by(session: Session, jobs: Sequence[StoredJob], most: int) -> dict[str, Awaited]:
    """For those of the jobs that wait for others, with `most` names each."""
    if not (jobs := [job for job in jobs if job.is_follower and not job.finished]):
        return {}
    rows = await session.rows(
        SQL["awaited_by"],
        Awaited,
        tenants=column(jobs, "tenant"),
        job_ids=column(jobs, "id"),
        most=most,
    )
    return {row.job_id: row for row in rows}
