"""Settles the heads of the jobs in this node's buckets as they fall due. Tenants take turns."""

import asyncio
import math
from collections import Counter

from ...domain.claiming.due_lanes import DueLanes
from ...domain.claiming.line import Line
from ...store.database import Database
from ...store.fires.settle import settle_lanes
from ...store.stride import Stride
from ..membership import Membership
from .lookout import Lookout

BATCH = 500


class Settler:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._lookout = Lookout(db, membership, "head")
        self._stride = Stride("due heads", BATCH)
        self._take_over(range(0))
        membership.listeners.append(lambda news: self._lookout.hear(news.heads))

    async def run(self, stop: asyncio.Event) -> None:
        await self._lookout.run(stop, self._take_over, self._step)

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
