"""Fires that are asked for by hand: triggers, backfills and replays. None extends a schedule."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from ...actors.membership import Membership
from ...domain.callers import Answer, Call
from ...domain.firing.endings import skipped
from ...domain.firing.fires import NewFire, manual_fire
from ...domain.firing.lanes import lane_key
from ...domain.firing.settling import Skip
from ...domain.firing.turns import skips_while_busy, takes_turns
from ...domain.ids import as_uuid, fire_id_of, trigger_time
from ...domain.jobs.job import StoredJob
from ...domain.models import Backfilled, Replayed, Triggered
from ...domain.problems import Conflict, Invalid, quoted
from ...domain.requests import BackfillRequest, DeadLetterFilter, ReplayRequest
from ...domain.timing.calendars import Calendar
from ...domain.timing.times import format_time, parse_time
from ...store.cluster import postgres_time
from ...store.database import Database
from ...store.fires.record import record_unborn
from ...store.fires.waiting import add_fires, fires_of, gate, is_busy
from ...store.jobs import dead_letters, history
from ...store.jobs.events import NewEvent, add_events
from ...store.jobs.stored import lock_jobs, reopen_jobs
from ...store.letters.ways import Stretch, way_to
from ...store.session import Session
from .access import Access, check_quotas, check_task_allowed, writer
from .filters import dead_letter_filter
from .idempotency import keyed, once
from .lookup import locked_job

MOST_BACKFILLED = 10_000
MOST_REPLAYED = 50_000
_REPLAY_STEP = 2000
_MICROSECOND = timedelta(microseconds=1)


class ManualFires:
    def __init__(self, db: Database, membership: Membership, access: Access) -> None:
        self._db = db
        self._access = access
        self._clock = membership.clock

    async def trigger(self, call: Call, ref: str) -> Answer[Triggered]:
        writer(call)
        work = partial(self._trigger, call, ref)
        async with self._access.quota_turn(call.caller):
            return await once(self._db, keyed(call, "trigger", ref), Triggered, work)

    async def backfill(self, call: Call, ref: str, request: BackfillRequest) -> Answer[Backfilled]:
        writer(call)
        work = partial(self._backfill, call, ref, request)
        async with self._access.quota_turn(call.caller):
            return await once(self._db, keyed(call, "backfill", ref, request), Backfilled, work)

    async def replay(self, call: Call, request: ReplayRequest) -> Answer[Replayed]:
        writer(call)
        if (request.fire_ids is not None) + (request.filter is not None) + request.all != 1:
            raise Invalid("give exactly one of `fireIds`, `filter` and `all`")
        work = partial(self._replay, call, request)
        async with self._access.quota_turn(call.caller):
            return await once(self._db, keyed(call, "replay", request), Replayed, work)

    async def _trigger(self, call: Call, ref: str, session: Session) -> Triggered:
        job = await _runnable_job(session, call, ref)
        # Triggers of one job hold its lock in turn, so Postgres's clock tells them apart.
        at = trigger_time(await postgres_time(session))
        fire = manual_fire(job, "trigger", at, at)
        fire_id = fire_id_of(job.id, at)
        if skips_while_busy(job.definition.overlap) and await is_busy(session, job.id):
            await record_unborn(session, [(fire.lane, skipped(job.id, Skip("overlap", at, at)))])
        else:
            await _add(session, call, [job], [fire])
        await add_events(session, call.caller.key_id, [NewEvent(job.id, "triggered", fire_id)])
        return Triggered(job_id=job.id, fire_id=fire_id, scheduled_for=at)

    async def _backfill(
        self, call: Call, ref: str, request: BackfillRequest, session: Session
    ) -> Backfilled:
        start = parse_time(request.start_time, "startTime")
        end = parse_time(request.end_time, "endTime")
        if end <= start:
            raise Invalid("`endTime` must be later than `startTime`", field="endTime")
        job = await _runnable_job(session, call, ref)
        if why := job.unreadable.get("schedule"):
            raise Conflict(f"the job's stored `schedule` cannot be read ({why}): give it a new one")
        if not (calendar := job.calendar(past=True)):
            raise Conflict(
                "only a recurring job can be backfilled: trigger it", code="not_recurring"
            )
        now = self._clock.now()
        existing = await fires_of(session, [job.id])
        # From the head on, occurrences are the schedule's own to fire.
        times = _occurrences(
            calendar, start, min(end, now, *(f.scheduled_for for f in existing if f.is_head))
        )
        waiting = {fire.scheduled_for for fire in existing}.intersection(times)
        succeeded = (
            set() if request.force else await history.succeeded_among(session, job.id, times)
        )
        times = [at for at in times if at not in waiting and at not in succeeded]
        if times and not request.dry_run:
            await dead_letters.take_dead_letters(session, [fire_id_of(job.id, at) for at in times])
            await _add(
                session, call, [job], [manual_fire(job, "backfill", at, now) for at in times]
            )
            detail = f"{len(times):,} from {format_time(times[0])} to {format_time(times[-1])}"
            await add_events(session, call.caller.key_id, [NewEvent(job.id, "backfilled", detail)])
        return Backfilled(
            count=len(times),
            already_succeeded=len(succeeded - waiting),
            already_waiting=len(waiting),
            occurrences=times[:1000],
            dry_run=request.dry_run,
        )

    async def _replay(self, call: Call, request: ReplayRequest, session: Session) -> Replayed:
        wanted = await dead_letter_filter(session, call, request.filter or DeadLetterFilter())
        if request.fire_ids is not None:
            wanted = replace(wanted, fire_ids=fire_ids_of(request.fire_ids, "fireIds"))
        way = await way_to(session, call.caller.tenant, wanted)
        found = await dead_letters.find_dead_letters(
            session, way, Stretch(newest_first=False), MOST_REPLAYED + 1, replayable=True
        )
        more, found = len(found) > MOST_REPLAYED, found[:MOST_REPLAYED]
        if request.dry_run:
            return Replayed(count=len(found), more=more, dry_run=True)
        fires = await replay_letters(
            session, call, found, self._clock.now(), request.rate, until=wanted.end
        )
        return Replayed(count=len(fires), more=more, dry_run=False)


async def replay_letters(
    session: Session,
    call: Call,
    found: Sequence[dead_letters.Found],
    first_due: datetime,
    rate: float,
    *,
    until: datetime | None,
) -> list[NewFire]:
    """Gives the fires of those that can be replayed, and have not failed again from `until` on."""
    tenant = call.caller.tenant
    owners: dict[str, StoredJob] = {}
    lanes: dict[str, str] = {}
    job_ids = sorted({letter.job_id for letter in found})
    for start in range(0, len(job_ids), _REPLAY_STEP):
        for job in await lock_jobs(session, tenant, job_ids[start : start + _REPLAY_STEP]):
            if job.status != "CANCELLED":
                check_task_allowed(call.caller, job.definition.task)
                # Only what places a fire is kept: 50,000 payloads might not fit in memory.
                lanes[job.id] = lane_key(tenant, job.definition)
                job.definition = replace(job.definition, payload=b"")
                owners[job.id] = job
    letters = await dead_letters.take_dead_letters(
        session, [letter.fire_id for letter in found if letter.job_id in owners], until
    )
    gap = timedelta(seconds=1 / rate)
    replays = [
        manual_fire(owners[job_id], "replay", at, first_due + n * gap, lanes[job_id])
        for n, (job_id, at) in enumerate(letters)
    ]
    counts = Counter(job_id for job_id, _ in letters)
    await _add(session, call, [owners[job_id] for job_id in counts], replays)
    events = [
        NewEvent(job_id, "replayed", f"{count:,} of its dead letters")
        for job_id, count in counts.items()
    ]
    await add_events(session, call.caller.key_id, events)
    return replays


async def _runnable_job(session: Session, call: Call, ref: str) -> StoredJob:
    job = await locked_job(session, call, ref)
    if job.status == "CANCELLED":
        raise Conflict("the job is CANCELLED: create a new one", code="job_finished")
    check_task_allowed(call.caller, job.definition.task)
    return job


async def _add(
    session: Session, call: Call, owners: Sequence[StoredJob], added: Sequence[NewFire]
) -> None:
    if reopened := [job.id for job in owners if job.finished]:
        await check_quotas(session, [(call.caller, len(reopened))])
        await reopen_jobs(session, reopened)
    await add_fires(session, added)
    await gate(session, [job.id for job in owners if takes_turns(job.definition.overlap)])


def _occurrences(calendar: Calendar, start: datetime, end: datetime) -> list[datetime]:
    times: list[datetime] = []
    at = calendar.next_after(start - _MICROSECOND)
    while at is not None and at < end:
        if len(times) == MOST_BACKFILLED:
            raise Invalid(
                f"the range has over {MOST_BACKFILLED:,} occurrences:"
                f" end this backfill at {format_time(at)}, and begin another there",
                field="endTime",
            )
        times.append(at)
        at = calendar.next_after(at)
    return times


def fire_ids_of(texts: Sequence[str], field: str) -> list[str]:
    fire_ids = []
    for text in texts:
        if (fire_id := as_uuid(text)) is None:
            raise Invalid(f"`{field}`: {quoted(text)} is not a fire id", field=field)
        fire_ids.append(fire_id)
    return fire_ids
