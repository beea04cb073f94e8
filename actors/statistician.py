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
from ..store.stats import PERIOD_SECONDS, SLOT_SECONDS, Key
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


def _start_of(seconds: int, length: int) -> datetime:
    return datetime.fromtimestamp(seconds - seconds % length, UTC)


class Statistician:
    def __init__(self, db: Database, membership: Membership, owner: Owner) -> None:
        self.backlog: list[Backlog] = []  # of the cluster, on one node
        self._db = db
        self._membership = membership
        self._owner = owner
        self._slot = 0  # its start, in seconds
        self._new: dict[tuple[int, str, str], Tally] = {}  # by slot, tenant and task
        self._earlier = {WEBHOOK: Tally(), "task": Tally()}
        self._slots: dict[Key, tuple[Tally, int]] = {}
        self._periods: dict[Key, Counter[int]] = {}
        self._unsaved_slots: set[Key] = set()
        self._unsaved_periods: set[Key] = set()

    def count(self, session: Session) -> None:
        if not session.tallies:
            return
        slot = self._present_slot()
        for key, tally in session.tallies.items():
            if (known := self._new.setdefault((slot, *key), tally)) is not tally:
                known.add(tally)

    def _present_slot(self) -> int:
        """It never goes back with the clock, or a finished slot would be written over."""
        now = int(self._membership.clock.seconds())
        self._slot = max(self._slot, now - now % SLOT_SECONDS)
        return self._slot

    @property
    def totals(self) -> dict[str, Tally]:
        """By kind, since the node started."""
        totals = deepcopy(self._earlier)
        for (_, _, task), tally in self._new.items():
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
        if (too_many := backlog.is_too_many(self.backlog)) or stored:
            async with self._db.transaction() as session:
                counts = self.backlog if too_many else []
                await backlog.store_counts(session, counts, valid_for=3 * _rest(began))
        return too_many

    async def _save(self) -> None:
        now = self._present_slot()
        slot, period = _start_of(now, SLOT_SECONDS), _start_of(now, PERIOD_SECONDS)
        self._add_new()
        self._note_backlog(slot)
        if self._unsaved_slots:
            slots = {key: self._slots[key] for key in self._unsaved_slots}
            periods = {key: self._periods[key] for key in self._unsaved_periods}
            async with self._db.session() as session:
                await stats.save_slots(session, self._membership.node_id, slots, periods)
            self._unsaved_slots.clear()
            self._unsaved_periods.clear()
        self._slots = {key: sums for key, sums in self._slots.items() if key[1] == slot}
        self._periods = {key: sums for key, sums in self._periods.items() if key[1] == period}

    def _add_new(self) -> None:
        self._earlier, new, self._new = self.totals, self._new, {}
        for (slot, tenant, _), added in new.items():
            key = tenant, _start_of(slot, SLOT_SECONDS)
            self._slots.setdefault(key, (Tally(), 0))[0].add(added)
            self._unsaved_slots.add(key)
            if added.lateness:
                key = tenant, _start_of(slot, PERIOD_SECONDS)
                self._periods.setdefault(key, Counter()).update(added.lateness)
                self._unsaved_periods.add(key)

    def _note_backlog(self, slot: datetime) -> None:
        """A count stands until the next, which for a large backlog is several slots later."""
        by_tenant: Counter[str] = Counter()
        for task in self.backlog:
            by_tenant[task.tenant] += task.due
        for tenant, due in by_tenant.items():
            tally, noted = self._slots.get((tenant, slot)) or (Tally(), 0)
            if due > noted:
                self._slots[tenant, slot] = tally, due
                self._unsaved_slots.add((tenant, slot))
