"""Finds the lanes that have fires due: by time, or from where each was left."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct

from ...domain.claiming.allowance import Leased
from ..session import Session
from ..statements import listed, statements_of

SQL = statements_of(__file__)

Waiting = Literal["pending", "head"]


class Place(NamedTuple):
    """How far a sweep has come."""

    due_at: datetime = datetime.min.replace(tzinfo=UTC)
    lane: str = ""


class Swept(Struct, gc=False):
    lane: str
    first: datetime
    last: datetime
    fires: int


class NextDue(Struct, gc=False):
    lane: str
    due_at: datetime | None
    hold: str | None  # the task of one that applies, or `*`


def between(buckets: range) -> dict[str, int]:
    """A range of buckets as statements take it. It is empty once a node has lost its own."""
    return {"first_bucket": buckets.start, "last_bucket": buckets.stop - 1}


async def sweep(
    session: Session, state: Waiting, buckets: range, after: Place, until: datetime, most: int
) -> tuple[list[Swept], Place | None]:
    """The lanes of the next `most` fires by due time, and where to go on if there may be more."""
    found = await session.rows(
        SQL["sweep"],
        Swept,
        state=state,
        until=until,
        most=most,
        **after._asdict(),
        **between(buckets),
    )
    if sum(swept.fires for swept in found) < most:
        return found, None
    return found, Place(*max((swept.last, swept.lane) for swept in found))


async def first_due(
    session: Session,
    state: Waiting,
    horizon: timedelta,
    buckets: range,
    since: Mapping[str, datetime],
) -> list[NextDue]:
    """Each lane's first due time from the given one on, if that is within the horizon."""
    return await session.rows(
        SQL["first_due"],
        NextDue,
        state=state,
        horizon=horizon,
        lanes=listed(since),
        since=listed(since.values()),
        **between(buckets),
    )


async def leased_by_lane(session: Session) -> list[Leased]:
    return await session.rows(SQL["leased_by_lane"], Leased)
