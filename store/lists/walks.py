"""Finds the candidates for a list of jobs, a bounded step at a time.

A walk goes along an index in the order of the list. It may give jobs that do not match, but up to
where it stops it leaves out none that does.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ...domain.firing.lanes import lane_of
from ..session import Session
from ..statements import Parameters, listed, statements_of
from .conditions import (
    JobFilter,
    all_of,
    fire_waits,
    lane_matches,
    matches,
    name_matches,
    own_columns_match,
)
from .orders import BY_DUE_TIME, BY_NAME, BY_WAIT, FIRST_ID, NEWEST, Order, Place
from .scope import GROUP, Scope

SQL = statements_of(__file__)

# A filter that leaves fewer jobs than this is the quickest way in, whatever the order.
FEW_IDS = 4000
# Fewer lanes than this are read one by one.
FEW_LANES = 200
# How many rows a step goes over where no index leads straight to its candidates.
SCANNED = 20_000
# A job's row is wide and may have to come from the disk, so it counts for so many.
JOB_WEIGHT = 4

_TIMES = ("start", "end")
_EDGE_ID = f"coalesce((TABLE edge), '{FIRST_ID}')"


class Step(NamedTuple):
    candidates: str  # gives their keys, or only their ids if `most` is None
    most: int | None  # if it gives so many, it stops at the last of them
    edge: str | None = None  # gives the key at which it stops otherwise, or no row for the end


# Gives the step after a place, with so many candidates at most.
Walk = Callable[[Parameters, Place, int], Step]


async def walk_for(
    session: Session, tenant: str, wanted: JobFilter, order: Order, label: str | None
) -> Walk:
    """`label` is the rarest of the wanted ones."""
    if wanted.ids:
        return partial(_among, listed(wanted.ids))
    waits = bool(wanted.waiting or wanted.wait)
    scope = Scope(tenant, wanted, label, waits or order.is_by_time)
    overdue = order is BY_WAIT
    only_labels = order is NEWEST and label and wanted.has_only("labels", *_TIMES)
    if wanted.status in ("CLAIMED", "RUNNING"):  # no more than the executors have slots for
        return partial(_among, await session.value(SQL["leased_jobs"], **scope.lane_bounds()))
    if order is NEWEST and wanted.has_only(*GROUP, *_TIMES, "failing" if wanted.failing else ""):
        return partial(_groups, scope)
    if only_labels and len(wanted.labels) == 1:
        return partial(_labelled, scope)
    if order is BY_NAME and wanted.has_only("name_prefix", "name_part"):
        return partial(_names, scope)
    if overdue and wanted.has_only("wait", "task", "limit_name"):
        return partial(_overdue_fires, scope)

    ids = await _few_jobs(session, scope, order)
    if ids is None and overdue:
        return partial(_overdue_fires, scope)
    if ids is None and scope.only_scheduled:
        scope = scope._replace(lanes=await _few_lanes(session, scope))
        ids = await _few_waiting(session, scope) if waits else None
    if ids is not None:
        return partial(_among, ids)
    if order is not NEWEST:
        return partial(_names if order is BY_NAME else _due_fires, scope)
    if waits:
        return partial(_waiting_fires, scope)
    return partial(_labelled if only_labels else _all_jobs, scope)


async def _few_jobs(session: Session, scope: Scope, order: Order) -> str | None:
    p, wanted = Parameters(), scope.wanted
    sets = [scope.labelled(p)] if scope.label else []
    if order is BY_NAME or wanted.name_prefix is not None or wanted.name_part:
        sets.append(f"{scope.named(p)} ORDER BY name, id")
    return await _first_few(session, p, [*sets, scope.grouped(p, str(FEW_IDS))])


async def _few_waiting(session: Session, scope: Scope) -> str | None:
    p, wait, sets = Parameters(), scope.wanted.wait, []
    reason = wait.reason if wait else None
    if reason in (None, "jobs"):
        sets.append(SQL["following"].filled(tenant=p(scope.tenant, "text")))
    if reason in (None, "retry"):
        sets.append(SQL["retried"].filled(**scope.lane_parameters(p)))
    if reason not in ("jobs", "retry"):
        lanes = p(scope.lanes, "text[]")
        sets.append(SQL["maybe_due"].filled(lanes=lanes, **scope.lane_parameters(p)))
    return await _first_few(session, p, [" UNION ALL ".join(each.text for each in sets)])


async def _first_few(session: Session, p: Parameters, sets: Sequence[str]) -> str | None:
    """The first set of job ids that is small, as the text of an array."""
    arrays = [f"SELECT ARRAY(SELECT job_id FROM ({ids}) ids LIMIT {FEW_IDS})" for ids in sets]
    found: str | None = await session.fetchval(
        f"""SELECT ids::text FROM ({" UNION ALL ".join(arrays)} OFFSET 0) sets (ids)
        WHERE cardinality(ids) < {FEW_IDS} LIMIT 1""",
        *p.values,
    )
    return found


async def _few_lanes(session: Session, scope: Scope) -> list[str] | None:
    lanes = await session.column(SQL["lanes_with_fires"], most=FEW_LANES, **scope.lane_bounds())
    if len(lanes) >= FEW_LANES:
        return None
    return [lane for lane in lanes if scope.wanted.limit_name in (None, lane_of(lane).limit)]


def _among(ids: str, p: Parameters, after: Place, most: int) -> Step:
    return Step(f"SELECT unnest({p(ids, 'text')}::uuid[]) AS job_id", None)


def _groups(scope: Scope, p: Parameters, after: Place, most: int) -> Step:
    unleased = JobFilter("SCHEDULED" if scope.wanted.status == "SCHEDULED" else None)
    limit = p(most, "integer")
    each = scope.grouped(p, limit, after[0], matches(p, unleased))
    return Step(f"{each} ORDER BY job_id DESC LIMIT {limit}", most)


def _labelled(scope: Scope, p: Parameters, after: Place, most: int) -> Step:
    labelled = scope.labelled(p, after[0])
    return Step(f"{labelled} ORDER BY job_id DESC LIMIT {p(most, 'integer')}", most)


def _names(scope: Scope, p: Parameters, after: Place, most: int) -> Step:
    named, first = scope.named(p, after), f"ORDER BY name, id LIMIT {p(most, 'integer')}"
    if not scope.wanted.name_part:
        return Step(f"{named} {first}", most)
    found = all_of([name_matches(p, scope.wanted), "coalesce((name, id) <= (TABLE edge), true)"])
    return Step(
        f"{named} AND name <= coalesce((SELECT name FROM edge), '~') AND {found} {first}",
        most,
        edge=f"{named} ORDER BY name, id OFFSET {SCANNED - 1} LIMIT 1",
    )


def _due_fires(scope: Scope, p: Parameters, after: Place, most: int) -> Step:
    most = min(most, SCANNED // len(scope.lanes) + 1) if scope.lanes else most
    fires = SQL["fires_in_order"].filled(
        most=p(most, "integer"),
        lanes=p(scope.lanes, "text[]"),
        **scope.lane_parameters(p),
        **_time_place(p, after),
    )
    return Step(fires.text, most)


def _overdue_fires(scope: Scope, p: Parameters, after: Place, most: int) -> Step:
    reason = scope.wanted.wait and scope.wanted.wait.reason
    states = [] if reason == "previousRun" else ["pending", "head"]
    if reason in ("previousRun", "any"):
        states.append("held")
    shared = {"states": p(states, "text[]"), **scope.lane_parameters(p), **_time_place(p, after)}
    fires = SQL["overdue_fires"].filled(
        **shared,
        most=p(most, "integer"),
        also=lane_matches(p, scope.wanted),
        edge_at="coalesce((SELECT due_at FROM edge), now())",
        edge_lane=f"coalesce((SELECT lane FROM edge), {shared['high']})",
        edge_bucket="coalesce((SELECT bucket FROM edge), 0::smallint)",
    )
    return Step(fires.text, most, SQL["overdue_edge"].filled(**shared, most=str(SCANNED)).text)


def _time_place(p: Parameters, place: Place) -> dict[str, str]:
    return dict(zip(BY_DUE_TIME.types, BY_DUE_TIME.values(p, place), strict=True))


def _waiting_fires(scope: Scope, p: Parameters, after: Place, most: int) -> Step:
    """Goes over the fires of all tenants by job, and over this one's followers."""
    within = _from_own_job(scope, p, "job_id", after[0])
    conditions = ["lane > {low} AND lane < {high}".format(**scope.lane_parameters(p)), fire_waits()]
    conditions.append(lane_matches(p, scope.wanted))
    if (wait := scope.wanted.wait) and not wait.is_due:
        conditions.append("attempts > 0" if wait.reason == "retry" else "false")
    newest = f"ORDER BY job_id DESC LIMIT {p(most, 'integer')}"
    ahead = f"{within} AND job_id >= {_EDGE_ID} {newest}"
    return Step(
        f"""(SELECT job_id FROM fires WHERE {all_of(conditions)} AND {ahead}) UNION ALL
        (SELECT job_id FROM followers WHERE tenant = {p(scope.tenant, "text")} AND {ahead})
        {newest}""",
        most,
        edge=_edge("fires", "job_id", within, SCANNED),
    )


def _all_jobs(scope: Scope, p: Parameters, after: Place, most: int) -> Step:
    """Goes over the jobs of all tenants."""
    within = _from_own_job(scope, p, "id", after[0])
    found = all_of([f"tenant = {p(scope.tenant, 'text')}", own_columns_match(p, scope.wanted)])
    return Step(
        f"""SELECT id AS job_id FROM jobs WHERE {within} AND id >= {_EDGE_ID} AND {found}
        ORDER BY id DESC LIMIT {p(most, "integer")}""",
        most,
        edge=_edge("jobs", "id", within, SCANNED // JOB_WEIGHT),
    )


def _from_own_job(scope: Scope, p: Parameters, column: str, before: str) -> str:
    """Begins at the tenant's next job in the wanted groups, however many others lie between."""
    first = f"{scope.grouped(p, '1', before)} ORDER BY job_id DESC LIMIT 1"
    return f"{scope.created(p, column, before)} AND {column} <= ({first})"


def _edge(table: str, column: str, within: str, rows: int) -> str:
    """The job there may be another tenant's, so a cursor gets only the millisecond of its id."""
    return f"""SELECT overlay('{FIRST_ID}' PLACING left({column}::text, 13) FROM 1)::uuid AS job_id
        FROM (
            SELECT {column} FROM {table} WHERE {within}
            ORDER BY {column} DESC OFFSET {rows - 1} LIMIT 1) last"""
