"""Reads of `fires` by lane. Finding a lane's next fire is one index probe, whatever its backlog."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from ...domain.firing.lanes import lanes_of_tenant
from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)

Waiting = Literal["pending", "head"]


class NextDue(NamedTuple):
    lane: str
    due_at: datetime | None


class Backlog(NamedTuple):
    lane: str
    due: int  # and not started
    oldest: datetime | None
    running: int


def between(buckets: range) -> dict[str, int]:
    """A range of buckets as statements take it."""
    return {"first_bucket": buckets[0], "last_bucket": buckets[-1]}


async def sweep(
    session: Session, state: Waiting, horizon: timedelta, buckets: range, after: str, most: int
) -> list[NextDue]:
    """The next `most` lanes, each with its first due time in these buckets within the horizon."""
    return await session.rows(
        SQL["sweep"],
        NextDue,
        state=state,
        horizon=horizon,
        after=after,
        most=most,
        **between(buckets),
    )


async def first_due(
    session: Session,
    state: Waiting,
    horizon: timedelta,
    buckets: range,
    since: Mapping[str, datetime],
) -> list[NextDue]:
    """Like `sweep`, for the given lanes, and from the given time on in each."""
    return await session.rows(
        SQL["first_due"],
        NextDue,
        state=state,
        horizon=horizon,
        lanes=list(since),
        since=list(since.values()),
        **between(buckets),
    )


async def leased_by_lane(session: Session) -> dict[str, int]:
    return {row["lane"]: row["count"] for row in await session.records(SQL["leased_by_lane"])}


async def backlog_in(session: Session, lanes: Collection[str], buckets: range) -> list[Backlog]:
    return await session.rows(SQL["backlog_in"], Backlog, lanes=list(lanes), **between(buckets))


async def backlog_of(session: Session, tenant: str, most: int | None = None) -> list[Backlog]:
    """Rows for all the tenant's lanes, even those with nothing due. A lane may have several.

    With `most`, no row counts further than that.
    """
    low, high = lanes_of_tenant(tenant)
    return await session.rows(SQL["backlog_of"], Backlog, low=low, high=high, most=most)


async def overdue_by_task(session: Session, tenant: str) -> dict[str, int]:
    low, high = lanes_of_tenant(tenant)
    rows = await session.records(SQL["overdue_by_task"], low=low, high=high)
    return {row["task"]: row["count"] for row in rows}
