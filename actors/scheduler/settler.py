"""Settles the heads of the jobs in this node's buckets as they fall due. Tenants take turns."""

import asyncio
import math
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from ...domain.claiming.due_lanes import DueLanes
from ...domain.claiming.line import Line
from ...domain.problems import Unavailable
from ...store.database import Database
from ...store.fires.settle import is_crowded, settle_early, settle_lanes
from ...store.stride import Stride
from ..membership import Membership
from .lookout import Lookout

BATCH = 500
# Cron jobs crowd the whole minutes, and settling one costs as much as firing it. So when this many
# of a node's heads share the next minute, they are settled in the seconds before it.
CROWD = 1000
LEAD = 20.0


class Settler:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._lookout = Lookout(db, membership, "head")
        self._stride = Stride("due heads", BATCH)
        self._take_over(range(0))
        membership.listeners.append(lambda news: self._lookout.hear(news.heads))

    async def run(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            early = group.create_task(self._keep_ahead())
            await self._lookout.run(stop, self._take_over, self._step)
            early.cancel()

    async def _keep_ahead(self) -> None:
        while True:
            await asyncio.sleep(1)
            if self._lookout.buckets:
                now = self._lookout.now()
                if (minute := math.ceil(now / 60) * 60) - now <= LEAD:
                    with suppress(Unavailable):
                        await self._settle_crowd(datetime.fromtimestamp(minute, UTC))

    async def _settle_crowd(self, at: datetime) -> None:
        lookout, stride = self._lookout, self._stride
        buckets = lookout.buckets
        async with self._db.session() as session:
            if not await is_crowded(session, at, buckets, CROWD):
                return
        place: tuple[str, int] | None = "", 0
        while place and lookout.buckets == buckets and lookout.now() < at.timestamp():
            with stride.taking(stride.size):
                async with self._db.transaction() as session:
                    place = await settle_early(session, at, buckets, place, stride.size)

    def _take_over(self, buckets: range) -> range:
        self._due, self._line = DueLanes(), Line()
        return buckets

    async def _step(self) -> float:
        for lane, due_at in self._lookout.take_due().items():
            if self._due.admit(lane, due_at):
                self._line.add(lane)
        if self._due.wants_a_sweep():
            self._lookout.hurry()
        wanted: dict[str, int] = {}
        self._line.deal(self._stride.size, wanted.setdefault)
        if not wanted:
            return math.inf
        await self._settle(wanted)
        return 0

    async def _settle(self, wanted: dict[str, int]) -> None:
        since, lookout = self._due.since, self._lookout
        with self._stride.taking(sum(wanted.values())):
            async with self._db.transaction() as session:
                settled = await settle_lanes(session, wanted, since, lookout.buckets)
        counts = Counter([head.lane for head in settled])
        following = await lookout.follow({lane: since[lane] for lane in wanted})
        now = lookout.now()
        for found in following:
            lane, due_at = found.lane, found.due_at
            if due_at and due_at.timestamp() <= now and counts[lane]:
                since[lane] = due_at
                self._line.add(lane)
            else:
                self._due.forget(lane)
                if due_at:
                    lookout.expect(lane, due_at, now)
