"""Counts the fires that are due or running.

A count reads each due fire. So while very many are due, requests get the last count that the
statistician has stored, except for a tenant that has few fires of any kind.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import json

from ..domain.firing.lanes import lanes_of_tenant
from .session import Session
from .statements import columns, statements_of

SQL = statements_of(__file__)

# A request may read this many fires, where a lane counts for several.
QUICK = 100_000
LANE_WEIGHT = 50

_ALL_LANES = "", "\x7f"
_STORED = "due", "ready", "oldest", "oldest_free", "limits"


class Limited(NamedTuple):
    """A task's due fires under a limit that holds some of them back, and the cap that does so."""

    name: str
    due: int
    ready: int
    oldest: datetime
    per_key: bool
    allows: int
    seconds: float | None  # of a rate


class Backlog(NamedTuple):
    """Of a tenant's task, or of its limit."""

    tenant: str
    name: str
    due: int = 0  # and not started
    ready: int = 0  # those among them that no hold or limit stops
    oldest: datetime | None = None
    running: int = 0
    held: int = 0
    lanes: int = 0
    oldest_free: datetime | None = None  # of those under no hold, and no limit that holds any back
    limits: str | None = None  # JSON, for `limited`

    def limited(self) -> list[Limited]:
        return json.decode(self.limits or "[]", type=list[Limited])


class LimitUse(NamedTuple):
    running: int = 0
    waiting: int = 0


async def count_all(session: Session) -> list[Backlog]:
    """By tenant and task."""
    return await _count(session, _ALL_LANES, "time")


def is_too_many(backlogs: Sequence[Backlog]) -> bool:
    return sum(backlog.due + LANE_WEIGHT * backlog.lanes for backlog in backlogs) > QUICK


async def store_counts(session: Session, backlogs: Sequence[Backlog], valid_for: float) -> None:
    """In place of those before. It needs a transaction."""
    await session.run(SQL["remove_counts"])
    counts = columns([backlog for backlog in backlogs if backlog.due], Backlog)
    stored = {name: counts[name] for name in ("tenant", "name", *_STORED)}
    await session.run(SQL["store_counts"], **stored, valid_for=valid_for)


async def backlog_of(
    session: Session, tenant: str, *, quick: bool = False
) -> tuple[dict[str, Backlog], bool]:
    """By task, and whether the count was cut short.

    Only a `quick` one is: when too many are due, until the statistician has stored its count.
    """
    lanes = lanes_of_tenant(tenant)
    way = await _way_in(session, lanes)
    cuts = quick and way == "time"
    counted = await _count(session, lanes, way, cuts=cuts)
    found = {backlog.name: backlog for backlog in counted}
    if way is None:
        for row in await session.records(SQL["stored_counts"], tenant=tenant):
            leased = found.get(row["task"]) or Backlog(tenant, row["task"])
            found[row["task"]] = leased._replace(**{name: row[name] for name in _STORED})
    return found, cuts and is_too_many(counted)


async def use_of_limits(
    session: Session, tenant: str, names: Collection[str]
) -> dict[str, LimitUse]:
    lanes = lanes_of_tenant(tenant)
    way = await _way_in(session, lanes) or "time"
    use = dict.fromkeys(names, LimitUse())
    for limit in await _count(session, lanes, way, limits=names):
        use[limit.name] = LimitUse(limit.running, limit.due - limit.held - limit.ready)
    return use


async def tasks_of(session: Session, tenant: str) -> list[str]:
    """Those with a job that is scheduled, or a fire that is pending or a head, due or not."""
    low, high = lanes_of_tenant(tenant)
    return await session.column(SQL["tasks_of"], tenant=tenant, low=low, high=high)


async def overdue_by_task(session: Session, tenant: str) -> dict[str, int]:
    low, high = lanes_of_tenant(tenant)
    rows = await session.records(SQL["overdue_by_task"], low=low, high=high)
    return {row["task"]: row["count"] for row in rows}


_Way = Literal["time", "lane"] | None


async def _way_in(session: Session, lanes: tuple[str, str]) -> _Way:
    """The index through which a tenant's due fires can be counted quickly, if any."""
    low, high = lanes
    way: _Way = await session.value(SQL["way_in"], low=low, high=high, few=QUICK // LANE_WEIGHT)
    return way


async def _count(
    session: Session,
    lanes: tuple[str, str],
    way: _Way,
    limits: Collection[str] | None = None,
    *,
    cuts: bool = False,
) -> list[Backlog]:
    low, high = lanes
    names = None if limits is None else list(limits)
    most = {"most_fires": QUICK, "most_lanes": QUICK // LANE_WEIGHT}
    bounds = most if cuts else dict.fromkeys(most)
    return await session.rows(
        SQL["count"], Backlog, low=low, high=high, way=way, limits=names, **bounds
    )
