"""Reads of `fires` by lane. Each is a few index probes, however long a lane's backlog is."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from ...domain.firing.lanes import lanes_of_tenant
from ..database import Session

Waiting = Literal["pending", "head"]

NOT_EXPIRED = "coalesce(least(missed_at, start_by) > now(), true)"


def lanes_between(state: str, after: str, before: str) -> str:
    """A subquery for the lanes with fires in a state. It jumps from each lane to the next."""
    step = f"""SELECT lane FROM fires
        WHERE state = {state} AND lane > {{}} AND lane < {before} ORDER BY lane LIMIT 1"""
    return f"""(WITH RECURSIVE found (lane) AS (
        ({step.format(after)})
        UNION ALL
        SELECT following.lane FROM found, LATERAL ({step.format("found.lane")}) following
    ) SELECT lane FROM found)"""


def _first_due(lane: str, since: str) -> str:
    return f"""(SELECT due_at FROM fires
        WHERE state = $1::text::fire_state AND lane = {lane}
          AND due_at BETWEEN {since} AND now() + $2::interval
          AND bucket BETWEEN $3 AND $4 AND {NOT_EXPIRED}
        ORDER BY due_at LIMIT 1)"""


async def sweep(
    session: Session, state: Waiting, horizon: timedelta, buckets: range, after: str, most: int
) -> list[tuple[str, datetime | None]]:
    """The next `most` lanes, each with its first due time in these buckets within the horizon."""
    rows = await session.fetch(
        f"""SELECT lane, {_first_due("lanes.lane", "'-infinity'")}
        FROM {lanes_between("$1::text::fire_state", "$5", "'~'")} lanes LIMIT $6""",
        *(state, horizon, buckets[0], buckets[-1], after, most),
    )
    return [(lane, due_at) for lane, due_at in rows]


async def first_due(
    session: Session,
    state: Waiting,
    horizon: timedelta,
    buckets: range,
    since: Mapping[str, datetime],
) -> list[tuple[str, datetime | None]]:
    """Like `sweep`, for the given lanes, and from the given time on in each."""
    rows = await session.fetch(
        f"""SELECT lane, {_first_due("lanes.lane", "lanes.since")}
        FROM unnest($5::text[], $6::timestamptz[]) AS lanes (lane, since)""",
        *(state, horizon, buckets[0], buckets[-1], list(since), list(since.values())),
    )
    return [(lane, due_at) for lane, due_at in rows]


async def leased_by_lane(session: Session) -> dict[str, int]:
    rows = await session.fetch("SELECT lane, count(*) FROM fires WHERE state = 'leased' GROUP BY 1")
    return {row[0]: row[1] for row in rows}


class Backlog(NamedTuple):
    lane: str
    due: int  # and not started
    oldest: datetime | None
    running: int = 0


async def backlog_in(session: Session, lanes: Collection[str], buckets: range) -> list[Backlog]:
    rows = await session.fetch(
        """SELECT lanes.lane, f.* FROM unnest($1::text[]) AS lanes (lane), LATERAL (
            SELECT count(*), min(due_at) FROM fires
            WHERE state = 'pending' AND lane = lanes.lane AND due_at <= now()
              AND bucket BETWEEN $2 AND $3) f""",
        *(list(lanes), buckets[0], buckets[-1]),
    )
    return [Backlog(*row) for row in rows]


async def backlog_of(session: Session, tenant: str, most: int | None = None) -> list[Backlog]:
    """Rows for all the tenant's lanes, even those with nothing due. A lane may have several.

    With `most`, no row counts further than that.
    """
    due = " UNION ALL ".join(
        f"""SELECT lanes.lane, f.*, 0 FROM {lanes_between(state, "$1", "$2")} lanes, LATERAL (
            SELECT count(*), min(due_at) FROM (
                SELECT due_at FROM fires
                WHERE state = {state} AND lane = lanes.lane AND due_at <= now()
                ORDER BY due_at LIMIT $3) due) f"""
        for state in ("'pending'", "'head'")
    )
    rows = await session.fetch(
        f"""{due} UNION ALL
        SELECT lane, count(*) - count(started_at), min(due_at) FILTER (WHERE started_at IS NULL),
            count(started_at)
        FROM fires WHERE state = 'leased' AND lane > $1 AND lane < $2 GROUP BY lane""",
        *lanes_of_tenant(tenant),
        most,
    )
    return [Backlog(*row) for row in rows]
