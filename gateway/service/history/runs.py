"""Finds runs in bounded steps. Unlike the API's list, a page may be short while more is left."""

from datetime import datetime
from typing import NamedTuple

from ....domain.callers import Call
from ....domain.ids import from_microseconds, microseconds
from ....domain.jobs.checks import check_task
from ....domain.models import Run, RunStatus
from ....domain.problems import Invalid, quoted
from ....store.database import Database
from ....store.history.search import Place, Search, search_runs
from ....store.history.zones import zones_of
from ....store.jobs.history import RunFilter, list_running
from ....store.jobs.runs import StoredRun
from ....store.notes.details import with_details
from ....store.session import Session
from ..filters import Microseconds, Number, cursor_of, position_of
from ..room import Room
from ..run_views import run_view

# What may be asked for, and the statuses that each stands for.
KINDS: dict[str, tuple[RunStatus, ...]] = {
    "RUNNING": ("RUNNING",),
    "SUCCEEDED": ("SUCCEEDED",),
    "UNSUCCESSFUL": ("FAILED", "TIMED_OUT"),
    "FAILED": ("FAILED",),
    "TIMED_OUT": ("TIMED_OUT",),
    "CANCELLED": ("CANCELLED",),
    "SKIPPED": ("SKIPPED",),
}


class RunsWanted(NamedTuple):
    """The times bound when a run ended. One that is running counts if `with_running` says so."""

    kind: str = ""
    task: str = ""
    start: datetime | None = None
    end: datetime | None = None
    with_running: bool = True
    job_id: str | None = None  # one that is known to be the caller's


class RunPage(NamedTuple):
    items: list[Run]
    next_cursor: str | None
    searched_to: datetime | None  # set if the page is short, and there is more to search
    zones: dict[str, str | None]  # by job


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._pages = Room()

    async def search(self, call: Call, wanted: RunsWanted, cursor: str, most: int) -> RunPage:
        """Running attempts first, then the newest."""
        tenant, statuses = call.caller.tenant, _statuses(wanted.kind)
        task = check_task(wanted.task, "type") if wanted.task else None
        ended, last_id = position_of(cursor, tuple[Microseconds | None, Number]) or (None, None)
        rows: list[StoredRun] = []
        onward = searched_to = None
        await self._pages.for_page(tenant, most)
        async with self._db.session() as session:
            if ended is None and wanted.with_running and statuses in ((), ("RUNNING",)):
                running = RunFilter(job_id=wanted.job_id, task=task)
                rows = await list_running(session, tenant, running, last_id, most + 1)
            if len(rows) > most or (len(rows) == most and not statuses):
                rows, onward = rows[:most], cursor_of(None, rows[most - 1].id)
            elif statuses != ("RUNNING",):
                search = Search(tenant, wanted.job_id, statuses, task, wanted.start, wanted.end)
                after = None if ended is None else Place(from_microseconds(ended), last_id or 0)
                room = most - len(rows)
                found, reached = await search_runs(session, search, after, room)
                # An attempt that ended between the two reads is shown as it ended.
                ids = {run.id for run in found}
                rows = [run for run in rows if run.id not in ids] + found
                onward = place_cursor(reached)
                searched_to = reached.finished_at if reached and len(found) < room else None
            zones = {} if wanted.job_id else await zones_of(session, {run.job_id for run in rows})
            return RunPage(await run_views(session, rows), onward, searched_to, zones)


async def run_views(session: Session, runs: list[StoredRun]) -> list[Run]:
    views: list[Run] = []
    while len(views) < len(runs):
        views += [run_view(*run) for run in await with_details(session, runs[len(views) :])]
    return views


def place_cursor(place: Place | None) -> str | None:
    return cursor_of(microseconds(place.finished_at), place.id) if place else None


def place_of(cursor: str) -> Place | None:
    position = position_of(cursor, tuple[Microseconds, Number])
    return Place(from_microseconds(position[0]), position[1]) if position else None


def _statuses(kind: str) -> tuple[RunStatus, ...]:
    if kind and kind.upper() not in KINDS:
        raise Invalid(
            f"`status` must be one of {', '.join(KINDS)}, not {quoted(kind)}", field="status"
        )
    return KINDS.get(kind.upper(), ())
