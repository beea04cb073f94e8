"""Lists the jobs that one job follows, and those that follow it. Links that wait come first."""

from typing import NamedTuple

from ...domain.firing.following import Conclusion
from ...domain.models import JobStatus
from ..session import Session
from ..statements import statements_of

_RELATIVE = """link.job_id::text, link.waits, j.name, j.task, j.first_ending::text,
    CASE WHEN j.status = 'SCHEDULED' AND EXISTS (
        SELECT FROM fires WHERE job_id = j.id AND started_at IS NOT NULL OFFSET 0)
    THEN 'RUNNING' ELSE j.status::text END AS status, j.last_attempt_failed AS failing"""

SQL = statements_of(__file__, relative=_RELATIVE)


class Relative(NamedTuple):
    """All but the first two are None if the job is no longer kept."""

    job_id: str
    waits: bool  # the follower has yet to count the other's ending
    name: str | None
    task: str | None
    first_ending: JobStatus | None  # if it got another fire afterwards
    status: JobStatus | None
    failing: bool | None


class Count(NamedTuple):
    """How far a follower that still waits has got."""

    awaited: int
    worst: Conclusion
    culprit: str | None


async def predecessors(session: Session, job_id: str, skipped: int, most: int) -> list[Relative]:
    statement = SQL["predecessors"]
    return await session.rows(statement, Relative, job_id=job_id, skipped=skipped, most=most)


async def followers(session: Session, job_id: str, skipped: int, most: int) -> list[Relative]:
    return await session.rows(SQL["followers"], Relative, job_id=job_id, skipped=skipped, most=most)


async def count_followers(session: Session, job_id: str, most: int) -> int:
    return int(await session.value(SQL["count_followers"], job_id=job_id, most=most))


async def countdown_of(session: Session, tenant: str, job_id: str) -> Count | None:
    counts = await session.rows(SQL["countdown_of"], Count, tenant=tenant, job_id=job_id)
    return next(iter(counts), None)
