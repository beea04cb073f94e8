"""Replays and discards that go in steps: what each has left to do, and what has come of it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct, json

from ...domain.callers import Caller
from ...domain.firing.fires import NewFire
from ...domain.ids import fire_id_of
from ..jobs.dead_letters import Left
from ..session import Session
from ..statements import column, statements_of
from ..upkeep.retention import Steps
from .ways import LetterFilter, Place

KEPT = timedelta(days=1)

Kind = Literal["replay", "discard"]


class Action(NamedTuple):
    id: str
    kind: Kind
    key_id: str
    created_at: datetime
    ended_at: datetime | None  # of its steps
    confirmed: int
    taken: int
    cancelled: int
    occupied: int
    stopped: str | None


SQL = statements_of(__file__, action=", ".join(("id::text", *Action._fields[1:])))


class Rest(Struct):
    """Where the next step goes on."""

    wanted: LetterFilter
    rate: float
    after: Place | None = None
    next_due: datetime | None = None


class Unended(NamedTuple):
    kind: Kind
    room: int  # for so many more of those that were confirmed
    taken: int
    rest: Rest


class Counted(NamedTuple):
    state: str
    fires: int
    oldest_look: datetime | None  # at a part that is not over
    last_look: datetime


async def add_action(
    session: Session, action_id: str, caller: Caller, kind: Kind, confirmed: int, rest: Rest
) -> None:
    """Does nothing if it exists."""
    await session.run(
        SQL["add_action"],
        id=action_id,
        tenant=caller.tenant,
        key_id=caller.key_id,
        kind=kind,
        confirmed=confirmed,
        rest=json.encode(rest).decode(),
    )


async def read_action(session: Session, tenant: str, action_id: str) -> Action | None:
    found = await session.rows(SQL["read_action"], Action, tenant=tenant, id=action_id)
    return found[0] if found else None


async def latest_actions(session: Session, tenant: str, most: int) -> list[Action]:
    return await session.rows(SQL["latest_actions"], Action, tenant=tenant, most=most)


async def unended(session: Session, most: int) -> dict[str, Caller]:
    """Who has asked for each, by its id. A key that has been revoked since is read-only."""
    callers = {}
    for row in map(dict, await session.records(SQL["unended"], most=most)):
        action_id, read_only = row.pop("id"), not row.pop("is_allowed")
        callers[action_id] = Caller(**row, read_only=read_only)
    return callers


async def lock_unended(session: Session, action_id: str) -> Unended | None:
    """None if it has ended, or if another step is under way."""
    for kind, room, taken, rest in await session.records(SQL["lock_unended"], id=action_id):
        return Unended(kind, room, taken, json.decode(rest, type=Rest))
    return None


async def note_step(
    session: Session, action_id: str, taken: int, left: Left, rest: Rest | None
) -> None:
    """Without a `rest`, that was the last."""
    written = None if rest is None else json.encode(rest).decode()
    await session.run(SQL["note_step"], id=action_id, taken=taken, **left._asdict(), rest=written)


async def stop_action(session: Session, tenant: str, action_id: str, why: str) -> None:
    await session.run(SQL["stop_action"], tenant=tenant, id=action_id, why=why)


async def add_part(
    session: Session, action_id: str, part: int, fires: Sequence[NewFire]
) -> datetime:
    """`part` is the number of fires before these. It has no counts until its first look."""
    added_at: datetime = await session.value(
        SQL["add_part"],
        action_id=action_id,
        part=part,
        fire_ids=[fire_id_of(fire.job_id, fire.scheduled_for) for fire in fires],
        job_ids=column(fires, "job_id"),
        times=column(fires, "scheduled_for"),
        due_times=column(fires, "due_at"),
    )
    return added_at


async def stalest_parts(
    session: Session, action_id: str, age: timedelta, most: int
) -> list[tuple[int, datetime]]:
    """Those that are not over and have had no look for `age`, each with the present time."""
    rows = await session.records(SQL["stalest_parts"], action_id=action_id, age=age, most=most)
    return [(part, now) for part, now in rows]


async def note_look(
    session: Session,
    action_id: str,
    part: int,
    at: datetime,
    counts: Mapping[str, int],
    *,
    is_over: bool,
) -> None:
    await session.run(
        SQL["note_look"],
        action_id=action_id,
        part=part,
        at=at,
        states=list(counts),
        counts=list(counts.values()),
        is_over=is_over,
    )


async def tally(session: Session, action_id: str) -> list[Counted]:
    return await session.rows(SQL["tally"], Counted, action_id=action_id)


async def remove_old_actions(steps: Steps) -> None:
    more = True
    while more:
        async with steps() as session:
            more = await session.value(SQL["remove_old_action"], kept=KEPT)
