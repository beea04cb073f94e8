"""Tells where a job stands: its diagnosis, its fires that have not ended, and its relatives."""

from typing import NamedTuple

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.firing.stories import OpenFire, Retry
from ....domain.models import DeadLetter, Event, Job
from ....domain.requests import DeadLetterQuery
from ....domain.text.diagnosis import Finding, of_job, with_dead_letter
from ....domain.text.fire_diagnosis import still_running
from ....store.database import Database
from ....store.followers import relatives
from ....store.followers.relatives import Count, Relative
from ....store.history.open_fires import first_retry, foremost_fires
from ....store.jobs.events import list_events
from ....store.jobs.lists import ListedJob
from ....store.session import Session
from ..filters import Number, cursor_of, position_of
from ..reads import Reads, job_row
from ..run_views import run_view
from ..views import job_views
from .stories import story_of
from .surroundings import Surroundings

MOST_FIRES = 10
MOST_EVENTS = 10
MOST_RELATIVES = 20
MOST_COUNTED = 10_000


class JobReport(NamedTuple):
    job: Job
    findings: list[Finding]
    fires: list[OpenFire]  # the foremost
    more_fires: bool
    letter: DeadLetter | None  # the newest
    events: list[Event]
    has_worker: bool


class Relatives(NamedTuple):
    items: list[Relative]
    skipped: int
    next_cursor: str | None
    total: int
    is_cut: bool = False  # there are at least `total`
    countdown: Count | None = None  # of a follower that still waits


class Jobs:
    def __init__(
        self, db: Database, membership: Membership, reads: Reads, surroundings: Surroundings
    ) -> None:
        self._db = db
        self._membership = membership
        self._reads = reads
        self._surroundings = surroundings

    async def report(self, call: Call, ref: str) -> JobReport:
        async with self._db.session() as session:
            row = await job_row(session, call, ref)
            (job,) = await job_views(session, [row], self._membership.roster)
            fires = await foremost_fires(session, job.job_id, MOST_FIRES + 1)
            retry = await _retry(session, row) if row.activity.retrying else None
            events = await list_events(session, job.job_id, None, MOST_EVENTS)
        wanted = DeadLetterQuery(job_id=job.job_id, limit=1)
        letters = (await self._reads.dead_letters(call, wanted)).items
        around = await self._surroundings.of(call, job, row.activity.lane)
        now, letter = self._membership.clock.now(), next(iter(letters), None)
        findings = of_job(job, *around, now, retry)
        if job.status in ("PAUSED", "CANCELLED") and not job.overdue:
            findings += still_running(fires)
        if letter:
            findings = with_dead_letter(findings, letter, now)
        more, has_worker = len(fires) > MOST_FIRES, bool(around.task and around.task.workers)
        return JobReport(job, findings, fires[:MOST_FIRES], more, letter, events, has_worker)

    async def predecessors(self, call: Call, job: Job, cursor: str) -> Relatives | None:
        """Of a job that the caller has read. None unless it follows any."""
        if job.after is None:
            return None
        skipped = _skipped(cursor)
        async with self._db.session() as session:
            found = await relatives.predecessors(session, job.job_id, skipped, MOST_RELATIVES + 1)
            count = await relatives.countdown_of(session, call.caller.tenant, job.job_id)
        return _page(found, skipped, len(job.after.jobs))._replace(countdown=count)

    async def followers(self, job: Job, cursor: str) -> Relatives | None:
        """Of a job that the caller has read. None unless it has any."""
        skipped = _skipped(cursor)
        async with self._db.session() as session:
            if not (total := await relatives.count_followers(session, job.job_id, MOST_COUNTED)):
                return None
            found = await relatives.followers(session, job.job_id, skipped, MOST_RELATIVES + 1)
        return _page(found, skipped, total)._replace(is_cut=total == MOST_COUNTED)


async def _retry(session: Session, row: ListedJob) -> Retry | None:
    if (fire := await first_retry(session, row.job.id)) is None:
        return None
    kept = (row.last_run, row.last_run_details), (row.last_failure, row.last_failure_details)
    for run, details in kept:
        if run and (run.scheduled_for, run.attempt) == (fire.scheduled_for, fire.attempts):
            return Retry(fire.due_at, run_view(run, details))
    story, _ = await story_of(session, row, fire.scheduled_for, None, None)
    return story.retry


def _skipped(cursor: str) -> int:
    (skipped,) = position_of(cursor, tuple[Number]) or (0,)
    return skipped


def _page(found: list[Relative], skipped: int, total: int) -> Relatives:
    onward = cursor_of(skipped + MOST_RELATIVES) if len(found) > MOST_RELATIVES else None
    return Relatives(found[:MOST_RELATIVES], skipped, onward, total)
