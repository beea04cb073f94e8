"""Sums up what this node's commits did, for metrics and for the tenants' statistics.

The sums are written every second, apart from the commits: a node that dies loses its last second
of them, and history is what is exact.
"""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime

from ..domain.firing.tally import Tally
from ..domain.models import WEBHOOK
from ..domain.problems import Unavailable
from ..store import backlog, stats
from ..store.backlog import Backlog
from ..store.database import Database
from ..store.session import Session
from .membership import Membership
from .scheduler.owner import Owner
from .supervisor import pause

INTERVAL = 1.0
# Counting the backlog rests this many times as long as it took, and these seconds at least.
COUNT_REST, COUNT_INTERVAL = 50, 2.0


def kind_of(task: str) -> str:
    return WEBHOOK if task == WEBHOOK else "task"


def _rest(began: float) -> float:
    return max(COUNT_INTERVAL, COUNT_REST * (time.monotonic() - began))


class Statistician:
    def __init__(self, db: Database, membership: Membership, owner: Owner) -> None:
        self.backlog: list[Backlog] = []  # of the cluster, on one node
        self._db = db
        self._membership = membership
        self._owner = owner
        self._new: dict[tuple[str, str], Tally] = {}  # by tenant and task
        self._earlier = {WEBHOOK: Tally(), "task": Tally()}
        self._slots: dict[tuple[str, datetime], tuple[Tally, int]] = {}
        self._unsaved: set[tuple[str, datetime]] = set()
        self._unnoted: Counter[str] = Counter()  # the latest backlog, by tenant

    def count(self, session: Session) -> None:
        for key, tally in session.tallies.items():
            if (known := self._new.setdefault(key, tally)) is not tally:
                known.add(tally)

    @property
    def totals(self) -> dict[str, Tally]:
        """By kind, since the node started."""
        totals = deepcopy(self._earlier)
        for (_, task), tally in self._new.items():
            totals[kind_of(task)].add(tally)
        return totals

    def leased(self) -> int:
        return self._owner.shares.leased() if self._membership.buckets else 0

    async def run(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            counting = group.create_task(self._keep_counting())
            while not stop.is_set():
                await pause(INTERVAL, stop)
                with suppress(Unavailable):
                    await self._save()
            counting.cancel()

    async def _keep_counting(self) -> None:
        """One node counts the backlog for all."""
        stored = True
        while True:
            began = time.monotonic()
            if 0 in self._membership.buckets:
                with suppress(Unavailable):
                    stored = await self._count(stored)
            else:
                self.backlog = []
            await asyncio.sleep(_rest(began))

    async def _count(self, stored: bool) -> bool:
        """Says whether it has stored the counts. `stored` is whether the last one may have."""
        began = time.monotonic()
        async with self._db.session() as session:
            self.backlog = await backlog.count_all(session)
        self._unnoted = Counter()
        for task in self.backlog:
            self._unnoted[task.tenant] += task.due
        if (too_many := backlog.is_too_many(self.backlog)) or stored:
            async with self._db.transaction() as session:
                counts = self.backlog if too_many else []
                await backlog.store_counts(session, counts, valid_for=3 * _rest(began))
        return too_many

    async def _save(self) -> None:
        backlogs, self._unnoted = +self._unnoted, Counter()
        now = self._membership.clock.seconds()
        slot = datetime.fromtimestamp(now - now % stats.SLOT_SECONDS, UTC)
        self._earlier, new, self._new = self.totals, self._new, {}
        idle = [((tenant, ""), Tally()) for tenant in backlogs]
        for (tenant, _), added in (*new.items(), *idle):
            tally, due = self._slots.get((tenant, slot)) or (Tally(), 0)
            tally.add(added)
            self._slots[tenant, slot] = (tally, max(due, backlogs[tenant]))
            self._unsaved.add((tenant, slot))
        if self._unsaved:
            async with self._db.session() as session:
                unsaved = {key: self._slots[key] for key in self._unsaved}
                await stats.save_slots(session, self._membership.node_id, unsaved)
            self._unsaved.clear()
        self._slots = {key: sums for key, sums in self._slots.items() if key[1] == slot}
