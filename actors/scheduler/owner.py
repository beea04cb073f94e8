"""The bucket owner: settles and claims the fires of this node's buckets as they fall due.

All that it knows is a cache. News makes it prompt. A sweep, of 2,000 lanes of each state a second,
finds what lost news would have told. The claim in Postgres decides, so two owners of one bucket
waste work but break nothing.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import chain, islice

from ...bus.queues import Queues
from ...domain.claiming.agenda import CAPACITY, HORIZON, Agenda
from ...domain.claiming.backpressure import allot, pack_size
from ...domain.claiming.queue_load import Traffic
from ...domain.firing.heads import DueHead
from ...domain.firing.lanes import lane_of
from ...domain.firing.news import News
from ...store.database import Database
from ...store.fires import lanes
from ...store.fires.claim import Claimed, claim, describe
from ...store.fires.lanes import Waiting
from ...store.fires.settle import settle_lanes
from ...store.limits import LimitKey, limit_states
from ...store.session import Session
from ..membership import Membership
from ..supervisor import pause
from .dispatch import dispatch

SWEEP_INTERVAL = 1.0
LANES_PER_SWEEP = 2000
CLAIM_BATCH = 1000
SETTLE_BATCH = 500
# Seconds before looking again at a fire whose row was busy, and at a limit that was full.
BUSY_PAUSE = 0.02
LIMIT_PAUSE = 0.25

_HORIZON = timedelta(seconds=HORIZON)
_STATES: tuple[Waiting, ...] = ("head", "pending")


class Owner:
    def __init__(self, db: Database, membership: Membership, queues: Queues, *, pack: bool) -> None:
        self.traffic = Traffic()
        self._db = db
        self._membership = membership
        self._queues = queues
        self._pack = pack
        self._wake = asyncio.Event()
        self._hints: dict[tuple[Waiting, str], datetime] = {}
        self._full_limits: dict[LimitKey, float] = {}  # until when
        self._take_over(range(0), 0)
        membership.listeners.append(self._hear)

    def due_lanes(self) -> list[str]:
        return list(chain.from_iterable(self._agendas["pending"].due.values()))

    async def run(self, stop: asyncio.Event) -> None:
        self._take_over(range(0), 0)
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: self._wake.set())
        try:
            while not stop.is_set():
                self._wake.clear()
                if (idle := await self._step()) > 0:
                    await pause(idle, self._wake)
        finally:
            stopping.cancel()

    async def _step(self) -> float:
        """Does what there is to do, and says for how long there will be nothing more."""
        if not (buckets := self._membership.buckets):
            self._take_over(buckets, 0)
            return SWEEP_INTERVAL
        if buckets != self._buckets:
            self._take_over(buckets, self._now())
        if time.monotonic() >= self._next_sweep:
            await self._sweep()
        self._catch_up()
        settled = await self._settle()
        self._catch_up()
        if await self._claim() or settled:
            return 0
        wakes = [agenda.next_deadline() for agenda in self._agendas.values()]
        wake = min(filter(None, [*wakes, *self._full_limits.values()]), default=math.inf)
        # The event loop's timers count whole milliseconds, and may ring a fraction early.
        return min(wake - self._now(), self._next_sweep - time.monotonic()) + 0.001

    def _now(self) -> float:
        return self._membership.clock.seconds()

    def _take_over(self, buckets: range, now: float) -> None:
        self._buckets = buckets
        self._agendas = {state: Agenda(now) for state in _STATES}
        self._swept_to = dict.fromkeys(_STATES, "")
        self._unswept = set(_STATES)
        self._next_sweep = 0.0

    def _hear(self, news: News) -> None:
        self.traffic.hear(news, time.monotonic())
        mine = self._buckets
        for state, hints in zip(_STATES, (news.heads, news.pending), strict=True):
            for lane, (due_at, lowest, highest) in hints.items():
                if lowest < mine.stop and highest >= mine.start and len(self._hints) < CAPACITY:
                    self._hints[state, lane] = min(due_at, self._hints.get((state, lane), due_at))
        if self._full_limits:
            for lane in news.ended:
                self._full_limits.pop(_limit_of(lane), None)
        if self._hints or self._agendas["pending"].due or self._membership.buckets != mine:
            self._wake.set()

    def _catch_up(self) -> None:
        # Hints are applied only between statements, so that no older answer can overwrite them.
        now = self._now()
        hints, self._hints = self._hints, {}
        for (state, lane), due_at in hints.items():
            self.traffic.see(lane, time.monotonic())
            self._agendas[state].expect(lane, due_at, now)
        for agenda in self._agendas.values():
            agenda.advance(now)
        self._full_limits = {key: until for key, until in self._full_limits.items() if until > now}

    async def _sweep(self) -> None:
        async with self._db.session() as session:
            for state, after in self._swept_to.items():
                found = await lanes.sweep(
                    session, state, _HORIZON, self._buckets, after, LANES_PER_SWEEP
                )
                now = self._now()
                for lane, due_at in found:
                    if due_at is not None:
                        self.traffic.see(lane, time.monotonic())
                        self._agendas[state].expect(lane, due_at, now)
                if len(found) < LANES_PER_SWEEP:
                    self._swept_to[state] = ""
                    self._unswept.discard(state)
                else:
                    self._swept_to[state] = found[-1].lane
            self.traffic.begin_count()
            self.traffic.end_count(await lanes.leased_by_lane(session), time.monotonic())
        self._next_sweep = time.monotonic() + (0 if self._unswept else SWEEP_INTERVAL)

    async def _settle(self) -> bool:
        due = self._agendas["head"].due
        if not due:
            return False
        each_task = math.ceil(SETTLE_BATCH / len(due))
        since = dict(
            chain.from_iterable(islice(lanes.items(), each_task) for lanes in due.values())
        )
        each = math.ceil(SETTLE_BATCH / len(since))
        async with self._db.transaction() as session:
            settled = await settle_lanes(session, since, each, self._buckets)
            await self._move_on(session, "head", dict.fromkeys(since, each), since, settled)
        return True

    async def _claim(self) -> bool:
        roster, now = self._membership.roster, time.monotonic()
        owners = max(1, len(roster.schedulers))
        wanted: dict[str, int] = {}
        since: dict[str, datetime] = {}
        due = [(t, ls) for t, ls in self._agendas["pending"].due.items() if t in roster.executors]
        for task, waiting in due:
            load = self.traffic.load(task, roster.slots(task), now)
            free = [lane for lane in waiting if _limit_of(lane) not in self._full_limits]
            for lane, count in allot(load, free, owners, math.ceil(CLAIM_BATCH / len(due))).items():
                wanted[lane], since[lane] = count, waiting[lane]
        if not wanted:
            return False

        async with self._db.session() as session:
            wanted = await self._within_limits(session, wanted, owners)
            claimed = await claim(session, wanted, since, self._buckets) if wanted else []
            await self._move_on(session, "pending", wanted, since, claimed)
        if claimed:
            async for part in describe(self._db, claimed):
                for task, fires in part.items():
                    load = self.traffic.load(task, roster.slots(task), now)
                    pack = pack_size(load, len(fires)) if self._pack else 1
                    await dispatch(self._db, self._queues, task, fires, pack)
        return True

    async def _within_limits(
        self, session: Session, wanted: dict[str, int], owners: int
    ) -> dict[str, int]:
        """The ledger enforces limits. This only spares it fires that it would send back."""
        keys = {key for lane in wanted if (key := _limit_of(lane)).name}
        if not keys:
            return wanted
        now, states = await limit_states(session, keys)
        rooms = {}
        for key, state in states.items():
            rooms[key] = math.ceil(max(0, state.room(now) - state.claimed) / owners)
            if not rooms[key]:
                opening = state.next_opening(now)
                until = opening.timestamp() if opening else math.inf
                self._full_limits[key] = min(until, now.timestamp() + LIMIT_PAUSE)
        within = {}
        for lane, count in wanted.items():
            if (key := _limit_of(lane)) in rooms:
                count = min(count, rooms[key])
                rooms[key] -= count
            if count:
                within[lane] = count
        return within

    async def _move_on(
        self,
        session: Session,
        state: Waiting,
        wanted: dict[str, int],
        since: dict[str, datetime],
        taken: Iterable[Claimed | DueHead],
    ) -> None:
        """A lane that gave all that was wanted may have more. Others sleep until their next."""
        agenda = self._agendas[state]
        counts: Counter[str] = Counter()
        reached = dict(since)
        for fire in taken:
            counts[fire.lane] += 1
            reached[fire.lane] = fire.due_at
        short = {lane: since[lane] for lane, count in wanted.items() if counts[lane] < count}
        for lane in wanted.keys() - short.keys():
            agenda.served(lane, reached[lane])
        if short:
            following = await lanes.first_due(session, state, _HORIZON, self._buckets, short)
            now = self._now()
            for lane, next_due in following:
                agenda.drained(lane)
                if next_due is not None:
                    agenda.expect(lane, next_due, now, now + (1e-6 if counts[lane] else BUSY_PAUSE))


def _limit_of(key: str) -> LimitKey:
    lane = lane_of(key)
    return LimitKey(lane.tenant, lane.limit)
