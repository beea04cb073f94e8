"""Tells of one fire, and aborts it."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.firing.stories import OpenFire, Story
from ....domain.ids import as_uuid, fire_id_of
from ....domain.jobs.job import StoredJob
from ....domain.models import Job
from ....domain.problems import Conflict, NotFound, quoted
from ....domain.text.diagnosis import Finding, obstacles
from ....domain.text.fire_diagnosis import of_fire
from ....store.database import Database
from ....store.history import open_fires
from ....store.history.search import Place
from ....store.jobs.events import NewEvent, add_events
from ....store.jobs.lists import ListedJob
from ....store.session import Session
from ..access import writer
from ..edits import Edits
from ..lookup import locked_job
from ..reads import job_row
from ..views import job_views
from .runs import place_cursor, place_of
from .stories import Clues, locate, story_of
from .surroundings import Surroundings


class Aborted(NamedTuple):
    job_id: str
    fire_id: str
    was: Literal["running", "waiting", "aborted", "over"]  # as the abort found it
    clues: Clues


class FireReport(NamedTuple):
    job: Job
    story: Story
    findings: list[Finding]
    is_the_job: bool  # an abort cancels the job
    later_cursor: str | None  # where more of its attempts may be


class Unfound(NamedTuple):
    """The search for a fire has not ended."""

    job: Job
    searched_to: datetime
    cursor: str | None


class Fires:
    def __init__(
        self, db: Database, membership: Membership, edits: Edits, surroundings: Surroundings
    ) -> None:
        self._db = db
        self._membership = membership
        self._edits = edits
        self._surroundings = surroundings

    async def report(
        self, call: Call, ref: str, fire_ref: str, clues: Clues, before: str = "", after: str = ""
    ) -> FireReport | Unfound:
        """`before` goes on with the search for the fire, and `after` with that for its attempts."""
        roster, fire_id = self._membership.roster, as_uuid(fire_ref)
        async with self._db.session() as session:
            row = await job_row(session, call, ref)
            (job,) = await job_views(session, [row], roster)
            found = (
                await locate(session, row, fire_id, clues, place_of(before)) if fire_id else None
            )
            if isinstance(found, Place):
                return Unfound(job, found.finished_at, place_cursor(found))
            if found is None or found.at is None:
                raise _no_such(fire_ref)
            story, reached = await story_of(session, row, found.at, found.near, place_of(after))
            fire = story.open
            is_the_job = fire is not None and await _is_the_job(session, row.job, fire)
            waits = [_alone(row, fire)] if fire and not fire.started_at else []
            alone = await job_views(session, waits, roster)
        now, stops = self._membership.clock.now(), []
        if fire and alone:
            around = await self._surroundings.of(call, alone[0], fire.lane)
            stops = list(obstacles(alone[0], *around, now))
        findings = of_fire(story, stops, job.schedule.timezone, now)
        return FireReport(job, story, findings, is_the_job, place_cursor(reached))

    async def abort(self, call: Call, ref: str, fire_ref: str, clues: Clues) -> Aborted:
        """Stops that fire alone. A one-off that has nothing else to do is cancelled with it."""
        writer(call)
        if (fire_id := as_uuid(fire_ref)) is None:
            raise _no_such(fire_ref)
        async with self._db.transaction() as session:
            job, at = await locked_job(session, call, ref), clues.at
            if at is None or fire_id_of(job.id, at) != fire_id:
                at = await open_fires.time_of_fire(session, job.id, fire_id)
            if at is None or fire_id_of(job.id, at) != fire_id:
                return Aborted(job.id, fire_id, "over", Clues())
            if (fire := await open_fires.lock_fire(session, job.id, at)) is None:
                return Aborted(job.id, fire_id, "over", Clues(at))
            if fire.is_head:
                raise Conflict(
                    "this is the job's next occurrence, which cannot be given up alone:"
                    " pause the job until it is past"
                )
            if fire.aborted:
                return Aborted(job.id, fire_id, "aborted", Clues(at))
            now = self._membership.clock.now()
            if await _is_the_job(session, job, fire):
                await self._edits.cancel_locked(session, call, [job], bool(fire.started_at))
            else:
                await open_fires.abort_fire(session, fire, now)
                event = NewEvent(job.id, "cancelled", f"only its fire {fire_id}")
                await add_events(session, call.caller.key_id, [event])
        return Aborted(job.id, fire_id, "running" if fire.started_at else "waiting", Clues(at))


def _no_such(fire_ref: str) -> NotFound:
    return NotFound(f"the job has no fire {quoted(fire_ref)}, or its history is no longer kept")


async def _is_the_job(session: Session, job: StoredJob, fire: OpenFire) -> bool:
    if job.finished or fire.origin != "schedule" or job.definition.schedule.recurring:
        return False
    if "schedule" in job.unreadable:
        return False
    return len(await open_fires.foremost_fires(session, job.id, 2)) == 1


def _alone(row: ListedJob, fire: OpenFire) -> ListedJob:
    """The job as it would be with only this fire, which waits."""
    stopped = fire.state in ("held", "paused_head")
    job = replace(
        row.job,
        status="PAUSED" if stopped and row.job.paused else "SCHEDULED",
        definition=replace(row.job.definition, after=None),
    )
    activity = row.activity._replace(
        running_attempt=None,
        leased=fire.state == "leased",
        free_due_at=None if stopped else fire.due_at,
        held=stopped and fire.due_at <= row.activity.now,
        retrying=fire.awaits_retry,
        lane=fire.lane,
    )
    return replace(row, job=job, activity=activity)
