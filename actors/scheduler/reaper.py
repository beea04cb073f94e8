"""Recovers the fires of this node's buckets from whatever went wrong with them.

Claims that did not start are published again or put back, attempts whose lease ran out are ended
as lost, and fires past their deadline or given up by `catchUp` are skipped.

Lost attempts are ended in every bucket: their owner may have just started or come back, and may
then end none for a whole lease period.
"""

import asyncio
import logging
import time

from ...bus.queues import Queues
from ...store.database import Database
from ...store.fires.claim import describe
from ...store.fires.recover import (
    any_expired,
    end_lost,
    find_trouble,
    hurry_claims,
    revisit_claims,
    shorten_gaps,
    skip_expired,
    unpulled_tasks,
)
from ...store.session import Session
from ..membership import Membership
from ..supervisor import pause
from .dispatch import dispatch

log = logging.getLogger(__name__)

INTERVAL = 0.5
BATCH = 500
# Under a backup's snapshot, looking for expired fires gets slow. It rests this many times as long.
EXPIRY_REST = 10
# Seconds for which old claims may wait beside a free slot, which a busy executor has for moments.
PULL_PATIENCE = 4.0
_NOT_PULLED = (
    "a task's workers have free slots and do not get its fires: see their logs and their NATS"
    " permissions; behind a leaf node, the hub's JetStream needs a `domain`"
)


class Reaper:
    def __init__(self, db: Database, membership: Membership, queues: Queues) -> None:
        self.republished = 0
        self._db = db
        self._membership = membership
        self._queues = queues
        self._recoveries = 0
        self._next_look = 0.0
        self._unpulled: dict[str, float] = {}  # by task, since when

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            buckets = self._membership.buckets
            if not buckets or await self._reap(buckets) < BATCH:
                await pause(INTERVAL, stop)

    async def _reap(self, buckets: range) -> int:
        """Gives the size of the largest batch."""
        live_tasks = self._membership.roster.executors
        async with self._db.session() as session:
            if self._recoveries != (recoveries := self._queues.recoveries):
                await hurry_claims(session, buckets)
                self._recoveries = recoveries
            trouble = await find_trouble(session, live_tasks)
            expired = await self._any_expired(session)
        again, lost, skipped = [], 0, 0
        if trouble.claims:
            async with self._db.transaction() as session:
                again = await revisit_claims(session, buckets, live_tasks, BATCH)
            async for part in describe(self._db, again):
                for task, fires in part.items():
                    self._queues.doubted.add(task)
                    await dispatch(self._db, self._queues, task, fires, pack=1)
            self.republished += len(again)
        if trouble.stalled or self._unpulled:
            await self._watch_pulls(buckets)
        if trouble.leases:
            async with self._db.transaction() as session:
                lost = await end_lost(session, self._membership.healthy_for, BATCH)
            if lost:
                log.warning("%d attempts were lost with their executor", lost)
        if expired:
            async with self._db.transaction() as session:
                skipped = await skip_expired(session, buckets, BATCH)
        return max(len(again), lost, skipped)

    async def _any_expired(self, session: Session) -> bool:
        if (began := time.monotonic()) < self._next_look:
            return False
        if not (found := await any_expired(session)):
            self._next_look = began + EXPIRY_REST * (time.monotonic() - began)
        return found

    async def _watch_pulls(self, buckets: range) -> None:
        """Notices fires that do not arrive, where JetStream itself has no complaint."""
        async with self._db.session() as session:
            # Their messages are probably lost, and each claim keeps a slot from the backlog.
            if tasks := await unpulled_tasks(session, buckets):
                await shorten_gaps(session, buckets, tasks)
        now, troubles = time.monotonic(), self._queues.troubles
        self._unpulled = {task: self._unpulled.get(task, now) for task in tasks}
        stuck = [task for task, since in self._unpulled.items() if now - since >= PULL_PATIENCE]
        current = troubles.current()
        if not stuck or current.keys() & {"queue_missing", "queue_refuses", "postgres_refuses"}:
            troubles.end("not_pulled")
            return
        if "not_pulled" not in current:
            log.warning("no worker takes the fires of %s", ", ".join(stuck))
        troubles.report("not_pulled", _NOT_PULLED, lasts=PULL_PATIENCE)
