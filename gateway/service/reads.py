"""Reads jobs, runs, events and dead letters, and previews schedules."""

from datetime import datetime

from ...actors.membership import Membership
from ...domain.callers import Call
from ...domain.ids import from_microseconds, microseconds
from ...domain.jobs.refusals import no_such
from ...domain.models import DeadLetter, Event, Job, Page, Preview, Run
from ...domain.requests import DeadLetterQuery, JobQuery, PageQuery, PreviewRequest, RunQuery
from ...domain.schedule import normalise
from ...domain.text.schedule_warnings import schedule_warnings
from ...domain.timing.calendars import coming_times
from ...domain.timing.times import parse_time
from ...store.database import Database
from ...store.history.open_fires import coming_fires
from ...store.jobs import dead_letters, history
from ...store.jobs.events import list_events
from ...store.jobs.lists import ListedJob, list_jobs, read_jobs
from ...store.jobs.runs import StoredRun
from ...store.letters.ways import Place
from ...store.notes.details import with_details
from ...store.session import Session
from .filters import (
    Id,
    Microseconds,
    Number,
    cursor_of,
    dead_letter_filter,
    job_cursor,
    job_filter,
    job_order,
    job_place,
    position_of,
    run_filter,
)
from .lookup import job_id_of
from .pacing import paced
from .room import Room
from .run_views import run_view
from .views import job_views


class Reads:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership
        self._pages = Room()

    async def job(self, call: Call, ref: str) -> Job:
        async with self._db.session() as session:
            row = await job_row(session, call, ref)
            return (await job_views(session, [row], self._membership.roster))[0]

    async def next_fires(self, call: Call, ref: str, most: int) -> list[datetime]:
        """A recurring job's own coming occurrences, jitter included. None while it is paused."""
        async with self._db.session() as session:
            job = (await job_row(session, call, ref)).job
            fires, now = await coming_fires(session, job.id), self._membership.clock.now()
        heads = [fire for fire in fires if fire.state == "head"]
        if not heads or not (calendar := job.calendar()):
            return []
        early = [f for f in fires if f.origin == "schedule" and f.due_at > now and not f.is_head]
        times = [fire.scheduled_for for fire in (*early, heads[0]) if not fire.attempts][:most]
        most = min(most, len(times) - 1 + (heads[0].remaining or most))
        while len(times) < most and (following := calendar.next_after(times[-1])):
            times.append(following)
        return times

    async def jobs(self, call: Call, query: JobQuery) -> Page[Job]:
        tenant, wanted = call.caller.tenant, job_filter(query)
        order = job_order(query, wanted)
        after = job_place(order, query.cursor)
        await self._pages.for_page(tenant, query.limit)
        async with self._db.session() as session:
            rows, reached = await list_jobs(session, tenant, wanted, order, after, query.limit)
            items = await job_views(session, rows, self._membership.roster)
        if query.waiting is not None:
            items = [job for job in items if (job.waiting is not None) == query.waiting]
        return Page(items=items, next_cursor=job_cursor(order, reached) if reached else None)

    async def runs(self, call: Call, query: RunQuery, ref: str | None = None) -> Page[Run]:
        """Running attempts come first. They have no `finishedAt`, so time bounds leave them out."""
        tenant, wanted, most = call.caller.tenant, run_filter(query), query.limit + 1
        position = position_of(query.cursor, tuple[Microseconds | None, Number])
        finished_at, last_id = position or (None, None)
        rows: list[StoredRun] = []
        await self._pages.for_page(tenant, query.limit)
        async with self._db.session() as session:
            if ref is not None:
                wanted = wanted._replace(job_id=(await job_row(session, call, ref)).job.id)
            finished_only = wanted.start or wanted.end or wanted.error_code
            if finished_at is None and wanted.status in (None, "RUNNING") and not finished_only:
                rows = await history.list_running(session, tenant, wanted, last_id, most)
            if wanted.status != "RUNNING" and len(rows) < most:
                before = (
                    None if finished_at is None else (from_microseconds(finished_at), last_id or 0)
                )
                finished = await history.list_finished(session, tenant, wanted, before, most)
                # An attempt that ended between the two reads is shown as it ended.
                ended = {row.id for row in finished}
                rows = [row for row in rows if row.id not in ended] + finished
            page = await with_details(session, rows[: query.limit])
        items = [run_view(*run) for run in page]
        cursor = None
        if len(rows) > len(items):
            last = items[-1]
            cursor = cursor_of(
                last.finished_at and microseconds(last.finished_at), int(last.run_id)
            )
        return Page(items=items, next_cursor=cursor)

    async def events(self, call: Call, ref: str, query: PageQuery) -> Page[Event]:
        (before,) = position_of(query.cursor, tuple[Number]) or (None,)
        async with self._db.session() as session:
            job_id = (await job_row(session, call, ref)).job.id
            rows = await list_events(session, job_id, before, query.limit + 1)
        items = rows[: query.limit]
        cursor = cursor_of(items[-1].event_id) if len(rows) > query.limit else None
        return Page(items=items, next_cursor=cursor)

    async def dead_letters(self, call: Call, query: DeadLetterQuery) -> Page[DeadLetter]:
        position = position_of(query.cursor, tuple[Microseconds, Id])
        before = position and Place(from_microseconds(position[0]), position[1])
        await self._pages.for_page(call.caller.tenant, query.limit)
        async with self._db.session() as session:
            wanted = await dead_letter_filter(session, call, query)
            rows = await dead_letters.list_dead_letters(
                session, call.caller.tenant, wanted, query.limit + 1, before
            )
        items = rows[: query.limit]
        cursor = None
        if len(rows) > query.limit:
            cursor = cursor_of(microseconds(items[-1].failed_at), items[-1].fire_id)
        return Page(items=items, next_cursor=cursor)

    async def preview(self, call: Call, request: PreviewRequest) -> Preview:
        schedule = normalise(request.schedule)
        given = request.after
        after = self._membership.clock.now() if given is None else parse_time(given, "after")
        times = [time async for time in paced(coming_times(schedule, after, request.count))]
        return Preview(next=times, warnings=schedule_warnings(request.schedule))


async def job_row(session: Session, call: Call, ref: str) -> ListedJob:
    job_id = await job_id_of(session, call, ref)
    rows = await read_jobs(session, call.caller.tenant, [job_id])
    if not rows:
        raise no_such("job", ref)
    return rows[0]
