"""Makes the stream and its consumers, and makes them again whenever NATS has lost or broken them.

A cluster whose servers crashed or lost their disks can keep a stream that never elects a leader
again. Nothing in it is precious, so it is replaced.
"""

import asyncio
import logging
import time
from contextlib import suppress

from ...bus.connection import Bus
from ...bus.queues import Queues
from ...domain.problems import Unavailable
from ..membership import Membership
from ..supervisor import pause

log = logging.getLogger(__name__)

INTERVAL = 1.5
# Seconds for which the queues may fail while the rest of JetStream works. A new stream has a leader
# at once, where NATS 2.9 can take half a minute over the old one's. In case the new one is no
# better, the time doubles with each replacement, until the queues have worked for the longest.
PATIENCE = 2.0
LONGEST_PATIENCE = 30.0
# Seconds between looks at whether the stream can have more replicas.
REPLICATION_INTERVAL = 10.0


class QueueKeeper:
    def __init__(self, bus: Bus, membership: Membership, queues: Queues) -> None:
        self._bus = bus
        self._membership = membership
        self._queues = queues
        self._broken_since: float | None = None
        self._patience = PATIENCE
        self._last_broken = 0.0
        self._next_replication = 0.0

    async def run(self, stop: asyncio.Event) -> None:
        troubles, failing = self._queues.troubles, False
        while not stop.is_set():
            try:
                await self._keep()
            except Unavailable as error:
                failing = True
                if self._bus.is_up:  # else the bus has said why
                    troubles.report("queue_missing", error.detail)
            else:
                if failing:
                    self._queues.recoveries += 1
                failing = False
                troubles.end("queue_missing")
            await pause(INTERVAL / 3 if failing else INTERVAL, stop)

    async def _keep(self) -> None:
        queues, tasks = self._queues, self._membership.roster.executors
        await self._bus.connected()
        await queues.ensure(tasks)
        if time.monotonic() >= self._next_replication:
            self._next_replication = time.monotonic() + REPLICATION_INTERVAL
            with suppress(Unavailable):  # a broken stream is for `examine` to find
                await queues.stream.replicate()
        if doubted := queues.doubted & tasks.keys():
            made_at = queues.made_at
            try:
                await queues.examine(doubted)
            except Unavailable:
                if queues.made_at != made_at:  # another node has replaced it
                    self._broken_since = None
                await self._note_broken()
                raise
            queues.doubted -= doubted
        self._broken_since = None
        if time.monotonic() - self._last_broken > LONGEST_PATIENCE:
            self._patience = PATIENCE

    async def _note_broken(self) -> None:
        now = self._last_broken = time.monotonic()
        self._broken_since = self._broken_since or now
        if (seconds := now - self._broken_since) > self._patience:
            log.warning("the stream has not worked for %.0f s: replacing it", seconds)
            await self._queues.discard()
            self._broken_since, self._patience = None, min(2 * self._patience, LONGEST_PATIENCE)
