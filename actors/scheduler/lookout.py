"""Tells an owner which lanes fall due: from news at once, and from sweeps if news is lost.

Sweeps go by due time, so lanes with nothing due cost nothing. One reads the seconds around now.
The other goes round through all that is overdue, at leisure unless it is hurried.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ...domain.claiming.agenda import HORIZON, Agenda
from ...domain.problems import Unavailable
from ...store.database import Database
from ...store.fires import lanes
from ...store.fires.lanes import NextDue, Place, Waiting
from ..membership import Membership
from ..supervisor import pause

SWEEP_INTERVAL = 1.0
FIRES_PER_SWEEP = 5000
# Seconds around now that each sweep of the present reads.
BEHIND, AHEAD = 1.0, 1.5
# At leisure, a sweep of the past rests this many times as long as it took, within these seconds.
REST, LONGEST_REST = 100, 10.0
# Seconds before looking again at a fire whose row was busy.
BUSY_PAUSE = 0.02


class Lookout:
    def __init__(self, db: Database, membership: Membership, state: Waiting) -> None:
        self.wake = asyncio.Event()
        self.buckets = range(0)  # of the node, when it last took over
        self.jobs_in = range(0)  # the buckets of the jobs whose fires it looks for
        self.wants: Callable[[str], bool] = lambda _: True  # is asked about each lane that is seen
        self._db = db
        self._membership = membership
        self._state = state
        self._agenda = Agenda(0)
        self._hurry = asyncio.Event()

    def now(self) -> float:
        return self._membership.clock.seconds()

    async def run(
        self,
        stop: asyncio.Event,
        take_over: Callable[[range], range],
        step: Callable[[], Awaitable[float]],
    ) -> None:
        """Repeats an owner's `step`, which says for how many seconds it has nothing more to do.

        `take_over` is called with the node's buckets whenever they change, and gives `jobs_in`.
        """
        self.buckets = range(0)
        async with asyncio.TaskGroup() as group:
            helpers = [
                group.create_task(loop()) for loop in (self._sweep_present, self._sweep_past)
            ]
            group.create_task(stop.wait()).add_done_callback(lambda _: self.wake.set())
            while not stop.is_set():
                self.wake.clear()
                if (buckets := self._membership.buckets) != self.buckets:
                    self.buckets, self.jobs_in = buckets, take_over(buckets)
                    self._agenda = Agenda(self.now())
                    self.hurry()
                idle = await step() if buckets else SWEEP_INTERVAL
                if buckets and (deadline := self._agenda.next_deadline()) is not None:
                    idle = min(idle, deadline - self.now())
                # The event loop's timers count whole milliseconds, and may ring a fraction early.
                await (pause(idle + 0.001, self.wake) if idle > 0 else asyncio.sleep(0))
            for helper in helpers:
                helper.cancel()

    def hurry(self) -> None:
        """Has all that is due swept at once."""
        self._hurry.set()

    def hear(self, hints: Mapping[str, datetime]) -> None:
        if self._membership.buckets != self.buckets:
            self.wake.set()
        elif hints and self.buckets:
            now, expect, wants = self.now(), self._agenda.expect, self.wants
            if [lane for lane, at in hints.items() if wants(lane) and expect(lane, at, now)]:
                self.wake.set()

    def take_due(self) -> dict[str, datetime]:
        return self._agenda.take_due(self.now())

    async def follow(self, since: Mapping[str, datetime]) -> list[NextDue]:
        """Looks up when each lane is next due, from the given time on."""
        if not since:
            return []
        async with self._db.session() as session:
            horizon = timedelta(seconds=HORIZON)
            return await lanes.first_due(session, self._state, horizon, self.jobs_in, since)

    def expect(self, lane: str, due_at: datetime, now: float) -> None:
        """For a lane that gave all it could. If it is due even so, its rows were busy."""
        self._agenda.expect(lane, due_at, now, now + BUSY_PAUSE * (due_at.timestamp() <= now))

    async def _sweep_present(self) -> None:
        swept_to = None
        while True:
            await asyncio.sleep(SWEEP_INTERVAL)
            if not self.buckets:
                swept_to = None
                continue
            with suppress(Unavailable):
                now = self.now()
                place: Place | None = Place(_time((swept_to or now - SWEEP_INTERVAL) - BEHIND))
                while place:
                    place = await self._sweep(place, now + AHEAD)
                swept_to = now

    async def _sweep_past(self) -> None:
        place, hurried, rest = None, False, SWEEP_INTERVAL
        while True:
            if self._hurry.is_set() or (rest and await pause(rest, self._hurry)):
                self._hurry.clear()
                place, hurried = None, True
            began, rest = time.monotonic(), SWEEP_INTERVAL
            with suppress(Unavailable):
                until = self.now() + (AHEAD if hurried else -BEHIND)
                place = await self._sweep(place or Place(), until)
                hurried = hurried and place is not None
                took = time.monotonic() - began
                rest = 0 if hurried else min(max(SWEEP_INTERVAL, REST * took), LONGEST_REST)

    async def _sweep(self, after: Place, until: float) -> Place | None:
        if not self.buckets:
            return None
        async with self._db.session() as session:
            found, place = await lanes.sweep(
                session, self._state, self.jobs_in, after, _time(until), FIRES_PER_SWEEP
            )
        self.hear({swept.lane: swept.first for swept in found})
        return place


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
