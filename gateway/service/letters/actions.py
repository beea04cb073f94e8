"""Carries out the replays and discards that the dashboard begins, and keeps their progress current.

An action is a row, so it goes on when its page is closed, and on another node when this one stops.
"""

import asyncio
import hashlib
import logging
import secrets
import time
from collections.abc import Awaitable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from msgspec.structs import replace

from ....actors.membership import Membership
from ....actors.supervisor import pause
from ....domain.callers import Call, Caller
from ....domain.ids import as_uuid
from ....domain.problems import NotFound, Problem, Unavailable, quoted
from ....store.cluster import postgres_time
from ....store.database import Database
from ....store.letters import actions
from ....store.letters.actions import Action, Kind, Rest
from ....store.letters.shown import ReplayedFire, replayed_fires
from ....store.session import Session
from ..access import Access, writer
from .browsing import Choice, filter_of
from .progress import Progress, look, progress_of, states_of
from .steps import STEP, take_step

log = logging.getLogger(__name__)

LATEST = 5
FIRES_SHOWN = 50
# Seconds between looks for the actions that another node has left.
POLL = 5.0
# A page looks at one part itself. The others are looked at for so many seconds after it was read.
_WATCHED = 15.0
_STALE = timedelta(seconds=2)
_AT_ONCE = 100
# A step, and a look, is followed by a rest of so many times its length.
_STEP_REST, _LOOK_REST = 1, 3


class Order(NamedTuple):
    kind: Kind
    choice: Choice
    confirmed: int  # it takes no more than so many
    until: datetime | None  # nor any that failed from then on. None for now
    rate: float


class LetterActions:
    def __init__(self, db: Database, membership: Membership, access: Access) -> None:
        self._db = db
        self._membership = membership
        self._access = access
        self._watched: dict[str, float] = {}  # by action, until when
        self._wake = asyncio.Event()

    async def begin(self, call: Call, order: Order) -> str:
        """Takes the first step, and gives the action's id. A repeated request gets the same."""
        caller = writer(call)
        seed = f"{caller.tenant} {order.kind} {call.idempotency_key or secrets.token_hex()}"
        action_id = str(UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16]))
        async with self._db.session() as session:
            wanted, now = await filter_of(session, call, order.choice), await postgres_time(session)
            rest = Rest(replace(wanted, end=min(order.until or now, now)), order.rate)
            await actions.add_action(session, action_id, caller, order.kind, order.confirmed, rest)
        if await self._step(caller, action_id):
            self._wake.set()
        return action_id

    async def stop(self, call: Call, ref: str) -> str:
        """What it has replayed or discarded stays so. Gives its id."""
        caller = writer(call)
        async with self._db.session() as session:
            action = await _action(session, call, ref)
            why = f"the key {caller.key_id} asked for that"
            await actions.stop_action(session, caller.tenant, action.id, why)
        return action.id

    async def progress(self, call: Call, ref: str) -> Progress:
        async with self._db.session() as session:
            return await self._progress(session, await _action(session, call, ref))

    async def latest(self, call: Call, also: str | None) -> list[Progress]:
        """Newest first, and the one with the id `also` in any case."""
        tenant = call.caller.tenant
        async with self._db.session() as session:
            found = await actions.latest_actions(session, tenant, LATEST)
            if also and also not in (action.id for action in found):
                found += filter(None, [await actions.read_action(session, tenant, also)])
            return [await self._progress(session, action) for action in found]

    async def first_fires(self, action: Action) -> list[tuple[ReplayedFire, str]]:
        """Each with its present state."""
        async with self._db.session() as session:
            fires = await replayed_fires(session, action.id, 0, FIRES_SHOWN)
            states = await states_of(session, fires, self._membership.roster)
        return list(zip(fires, states, strict=True))

    async def _progress(self, session: Session, action: Action) -> Progress:
        if action.kind == "replay":
            await look(session, action.id, self._membership.roster, timedelta(), 1)
        progress = await progress_of(session, action)
        if progress.as_of and action.taken > STEP["replay"]:
            self._watched[action.id] = time.monotonic() + _WATCHED
            self._wake.set()
        return progress

    async def run(self, stop: asyncio.Event) -> None:
        waking = asyncio.create_task(stop.wait())
        waking.add_done_callback(lambda _: self._wake.set())
        try:
            while not stop.is_set():
                self._wake.clear()
                if not await self._round(stop):
                    await pause(1.0 if self._watched else POLL, self._wake)
        finally:
            waking.cancel()

    async def _round(self, stop: asyncio.Event) -> bool:
        """A step of each action, and a look at each that is watched. Says whether to go on."""
        async with self._db.session() as session:
            unended = await actions.unended(session, _AT_ONCE)
        now, more = time.monotonic(), False
        self._watched = {key: until for key, until in self._watched.items() if until > now}
        for action_id in unended | self._watched:
            if action_id in unended and not stop.is_set():
                more |= await _resting(self._step(unended[action_id], action_id), _STEP_REST, stop)
            if action_id in self._watched and not stop.is_set():
                more |= await _resting(self._look(action_id), _LOOK_REST, stop)
        return more

    async def _step(self, caller: Caller, action_id: str) -> bool:
        """An outage or a locked job puts the step off. Whatever else fails ends the action."""
        why = "its API key has been revoked"
        try:
            if not caller.read_only:
                async with self._access.quota_turn(caller), self._db.transaction() as session:
                    now, roster = self._membership.clock.now(), self._membership.roster
                    return await take_step(session, Call(caller), action_id, now, roster)
        except Unavailable as error:
            log.warning("a step of the dead letters' action %s is put off: %s", action_id, error)
            return False
        except Problem as problem:
            why = problem.detail
        except Exception:
            log.exception("a step of the dead letters' action %s failed", action_id)
            why = "a step failed, and the node's log says why"
        async with self._db.session() as session:
            await actions.stop_action(session, caller.tenant, action_id, why)
        return False

    async def _look(self, action_id: str) -> bool:
        with suppress(Unavailable):
            async with self._db.session() as session:
                return bool(await look(session, action_id, self._membership.roster, _STALE, 4))
        return False


async def _resting(work: Awaitable[bool], times: int, stop: asyncio.Event) -> bool:
    began = time.monotonic()
    more = await work
    await pause(times * (time.monotonic() - began), stop)
    return more


async def _action(session: Session, call: Call, ref: str) -> Action:
    action_id = as_uuid(ref)
    if action_id and (action := await actions.read_action(session, call.caller.tenant, action_id)):
        return action
    raise NotFound(f"there is no replay or discard {quoted(ref)}: each is kept for a day")
