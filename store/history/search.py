"""Searches history in bounded steps, so that a filter which matches little costs no more.

No index serves a mix of filters. So a step looks at the next so many entries of whichever index
gets furthest with them, and a search ends when its page is full or its time is up.
"""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from ..jobs.history import RUN_COLUMNS, tasks_with_runs
from ..jobs.runs import StoredRun
from ..session import Session, rows_as
from ..statements import Parameters
from .open_fires import is_fire

SEARCH_SECONDS = 0.03
# How many entries the first step may look at, and a later one.
FIRST_STEP, LARGEST_STEP = 2000, 16_000


class Place(NamedTuple):
    """A run's place in history."""

    finished_at: datetime
    id: int


class Search(NamedTuple):
    tenant: str
    job_id: str | None = None  # one that is known to be the tenant's
    statuses: tuple[str, ...] = ()
    task: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    scheduled_for: datetime | None = None
    fire_id: str | None = None
    oldest_first: bool = False


class Found(NamedTuple):
    runs: list[StoredRun]
    reached: Place | None  # None if there is no more to search


class _Way(NamedTuple):
    """An index. `keys` selects values of one of its columns, and `entries` finds those of each."""

    keys: Callable[[Parameters], str]
    entries: Callable[[Parameters], str]
    serves: str | None  # the filter that all its entries pass


async def search_runs(
    session: Session, wanted: Search, after: Place | None, most: int, *, one_step: bool = False
) -> Found:
    """Up to `most` finished runs. They may be fewer, or none, while more is left to search."""
    deadline = time.monotonic() + SEARCH_SECONDS
    runs: list[StoredRun] = []
    entries = FIRST_STEP
    while True:
        way, edge = await _best_way(session, wanted, after, entries)
        runs += await _matches(session, wanted, way, after, edge, most + 1 - len(runs))
        if len(runs) > most:
            last = runs[most - 1]
            assert last.finished_at is not None
            return Found(runs[:most], Place(last.finished_at, last.id))
        if edge is None or one_step or time.monotonic() >= deadline:
            return Found(runs, edge)
        after, entries = edge, min(2 * entries, LARGEST_STEP)


async def _best_way(
    session: Session, wanted: Search, after: Place | None, entries: int
) -> tuple[_Way, Place | None]:
    """With the place up to which a step goes, unless it can go to the end."""
    filters = {name for name in _FILTERS if getattr(wanted, name)}
    edges = []
    for way in _ways(wanted):
        edge = None
        if filters - {way.serves}:
            edge = await _edge(session, wanted, way, after, entries)
        if edge is None:
            return way, None
        edges.append((way, edge))
    return (max if wanted.oldest_first else min)(edges, key=lambda pair: pair[1])


def _ways(wanted: Search) -> Iterator[_Way]:
    def of_tenant(condition: str) -> Callable[[Parameters], str]:
        return lambda p: f"tenant = {p(wanted.tenant, 'text')} AND {condition}"

    by_status = bool(wanted.statuses) and "SUCCEEDED" not in wanted.statuses
    if wanted.job_id:
        yield _Way(
            lambda p: f"SELECT {p(wanted.job_id, 'uuid')}", lambda _: "job_id = key", "job_id"
        )
    if by_status:
        yield _Way(
            lambda p: f"SELECT unnest({p(wanted.statuses, 'text[]')}::run_status[])",
            of_tenant("status = key AND status <> 'SUCCEEDED'"),
            "statuses",
        )
    if wanted.task:
        yield _Way(lambda p: f"SELECT {p(wanted.task, 'text')}", of_tenant("task = key"), "task")
    elif not (wanted.job_id or by_status):
        yield _Way(
            lambda p: tasks_with_runs(p(wanted.tenant, "text")), of_tenant("task = key"), None
        )


_FILTERS: dict[str, Callable[[Parameters, Search], str]] = {
    "job_id": lambda p, wanted: f"job_id = {p(wanted.job_id, 'uuid')}",
    "statuses": lambda p, wanted: f"status::text = ANY ({p(wanted.statuses, 'text[]')})",
    "task": lambda p, wanted: f"task = {p(wanted.task, 'text')}",
    "scheduled_for": lambda p, wanted: f"scheduled_for = {p(wanted.scheduled_for, 'timestamptz')}",
    "fire_id": lambda p, wanted: is_fire(p(wanted.fire_id, "uuid")),
}


async def _edge(
    session: Session, wanted: Search, way: _Way, after: Place | None, entries: int
) -> Place | None:
    """The first place at which a key has used up its share of the entries."""
    p, order = Parameters(), _order(wanted)
    rows = await session.fetch(
        f"""WITH keys (key) AS MATERIALIZED ({way.keys(p)})
        SELECT finished_at, id FROM keys, LATERAL (
            SELECT finished_at, id FROM job_runs
            WHERE {way.entries(p)} AND {_between(p, wanted, after, None)} {order}
            OFFSET {p(entries, "integer")} / greatest(1, (SELECT count(*) FROM keys)) LIMIT 1) edge
        {order} LIMIT 1""",
        *p.values,
    )
    return Place(*rows[0]) if rows else None


async def _matches(
    session: Session, wanted: Search, way: _Way, after: Place | None, edge: Place | None, most: int
) -> list[StoredRun]:
    p = Parameters()
    conditions = [way.entries(p), _between(p, wanted, after, edge)]
    conditions += [
        f"coalesce({condition(p, wanted)})"
        for name, condition in _FILTERS.items()
        if name != way.serves and getattr(wanted, name)
    ]
    first = f"{_order(wanted)} LIMIT {p(most, 'integer')}"
    rows = await session.fetch(
        f"""SELECT {RUN_COLUMNS} FROM ({way.keys(p)}) keys (key),
            LATERAL (SELECT * FROM job_runs WHERE {" AND ".join(conditions)} {first}) runs
        {first}""",
        *p.values,
    )
    return rows_as(StoredRun, rows)


def _order(wanted: Search) -> str:
    return (
        "ORDER BY finished_at, id" if wanted.oldest_first else "ORDER BY finished_at DESC, id DESC"
    )


def _between(p: Parameters, wanted: Search, after: Place | None, edge: Place | None) -> str:
    onward, back = (">", "<") if wanted.oldest_first else ("<", ">")
    # Partitions that lie ahead are empty, and this spares looking into them.
    bounds = ["finished_at < now() + interval '1 hour'"]
    if wanted.start:
        bounds.append(f"finished_at >= {p(wanted.start, 'timestamptz')}")
    if wanted.end:
        bounds.append(f"finished_at < {p(wanted.end, 'timestamptz')}")
    for place, side, strictly in ((after, onward, onward), (edge, back, f"{back}=")):
        if place:
            at, number = p(place.finished_at, "timestamptz"), p(place.id, "bigint")
            # Only a plain condition rules partitions out.
            bounds.append(f"finished_at {side}= {at}")
            bounds.append(f"(finished_at, id) {strictly} ({at}, {number})")
    return " AND ".join(bounds)
