"""Adds and removes the fires of locked jobs, and holds or frees them as `turns` demands."""

from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from ...domain.firing.fires import ExistingFire, FireKey, NewFire
from ...domain.firing.turns import Contenders, FireState, turns_of
from ..session import Session
from ..statements import columns, once, statements_of

SQL = statements_of(__file__)


class _Group(Contenders, gc=False):
    job_id: str
    paused: bool
    overlap: str
    lane: str
    size: int
    superseded: bool


class _Move(NamedTuple):
    job_id: str
    state: FireState
    ignores_pause: bool
    untried: bool
    scheduled_for: datetime
    earliest: FireState
    rest: FireState


async def add_fires(session: Session, fires: Sequence[NewFire]) -> None:
    if not fires:
        return
    arrays = columns(fires, NewFire)
    for name in ("lane", "state", "origin", "ignores_pause", "may_take_turns"):
        arrays[name] = once(arrays[name])
    if arrays["due_at"] == arrays["scheduled_for"]:
        arrays["due_at"] = ()
    await session.run(SQL["add_fires"], **arrays)
    for fire in fires:
        _announce(session, fire, fire.state)


async def remove_fires(session: Session, keys: Sequence[object]) -> None:
    """Removes locked fires without a history row. Each key has the fields of a `FireKey`."""
    if keys:
        await session.run(SQL["remove_fires"], **columns(keys, FireKey))


async def fires_of(session: Session, job_ids: Collection[str]) -> list[ExistingFire]:
    return await session.rows(SQL["fires_of"], ExistingFire, job_ids=list(job_ids))


async def is_busy(session: Session, job_id: str) -> bool:
    """Whether a fire of the job is running or awaits a retry."""
    return bool(await session.value(SQL["is_busy"], job_id=job_id))


async def gate(session: Session, job_ids: Collection[str]) -> None:
    """Puts the waiting fires of these jobs into the states that pauses and `overlap` demand."""
    if not job_ids:
        return
    rows = await session.rows(SQL["lock_contenders"], _Group, job_ids=list(set(job_ids)))
    moves = []
    for job_id, its_rows in groupby(rows, attrgetter("job_id")):
        groups = list(its_rows)
        job, superseded = groups[0], any(group.superseded for group in groups)
        turns = turns_of(groups, paused=job.paused, overlap=job.overlap, superseded=superseded)
        for g, turn in zip(groups, turns, strict=True):
            _announce(session, g, turn.earliest)
            rest = turn.rest if g.size > 1 else g.state
            if turn.earliest != g.state or rest != g.state:
                group = g.state, g.ignores_pause, g.untried
                moves.append(_Move(job_id, *group, g.scheduled_for, turn.earliest, rest))
    if moves:
        await session.run(SQL["set_states"], **columns(moves, _Move))


def _announce(session: Session, fire: NewFire | _Group, state: FireState) -> None:
    if state in ("pending", "head"):
        session.news.hint(fire.lane, fire.due_at, head=state == "head")
