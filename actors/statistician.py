"""Sums up what this node's commits did, for metrics and for the tenants' statistics.

The sums are written every second, apart from the commits: a node that dies loses its last second
of them, and history is what is exact.
"""

import asyncio
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime

from ..domain.firing.lanes import lane_of
from ..domain.firing.tally import Tally
from ..domain.models import WEBHOOK
from ..store import stats
from ..store.database import Database
from ..store.fires import lanes
from ..store.fires.lanes import Backlog
from ..store.session import Session
from .membership import Membership
from .scheduler.owner import Owner
from .supervisor import pause

INTERVAL = 1.0
SAMPLE_INTERVAL = 5.0


def kind_of(lane: str) -> str:
    return WEBHOOK if lane_of(lane).task == WEBHOOK else "task"


class Statistician:
    def __init__(self, db: Database, membership: Membership, owner: Owner) -> None:
        self.totals = {WEBHOOK: Tally(), "task": Tally()}
        self.backlog: list[Backlog] = []  # of this node's buckets
        self._db = db
        self._membership = membership
        self._owner = owner
        self._new: defaultdict[str, Tally] = defaultdict(Tally)  # by tenant
        self._slots: dict[tuple[str, datetime], tuple[Tally, int]] = {}
        self._unsaved: set[tuple[str, datetime]] = set()
        self._sampled = 0.0

    def count(self, session: Session) -> None:
        for lane, tally in session.tallies.items():
            self.totals[kind_of(lane)].add(tally)
            self._new[lane_of(lane).tenant].add(tally)

    def leased(self) -> int:
        return self._owner.traffic.leased() if self._membership.buckets else 0

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            await pause(INTERVAL, stop)
            await self._save(await self._sample())

    async def _sample(self) -> Counter[str]:
        by_tenant: Counter[str] = Counter()
        if time.monotonic() - self._sampled >= SAMPLE_INTERVAL:
            self._sampled = time.monotonic()
            due, buckets = self._owner.due_lanes(), self._membership.buckets
            if due and buckets:
                async with self._db.session() as session:
                    self.backlog = await lanes.backlog_in(session, due, buckets)
            else:
                self.backlog = []
            for backlog in self.backlog:
                by_tenant[lane_of(backlog.lane).tenant] += backlog.due
        return +by_tenant

    async def _save(self, backlogs: Counter[str]) -> None:
        now = self._membership.clock.seconds()
        slot = datetime.fromtimestamp(now - now % stats.SLOT_SECONDS, UTC)
        new, self._new = self._new, defaultdict(Tally)
        for tenant in new.keys() | backlogs.keys():
            tally, backlog = self._slots.get((tenant, slot), (Tally(), 0))
            tally.add(new[tenant])
            self._slots[tenant, slot] = (tally, max(backlog, backlogs[tenant]))
            self._unsaved.add((tenant, slot))
        if self._unsaved:
            async with self._db.session() as session:
                unsaved = {key: self._slots[key] for key in self._unsaved}
                await stats.save_slots(session, self._membership.node_id, unsaved)
            self._unsaved.clear()
        self._slots = {key: sums for key, sums in self._slots.items() if key[1] == slot}
