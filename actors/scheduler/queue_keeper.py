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
# Seconds for which the queues may fail while the rest of JetStream works: more than an election.
PATIENCE = 20.0
# Seconds between looks at whether the stream can have more replicas.
REPLICATION_INTERVAL = 10.0


class QueueKeeper:
    def __init__(self, bus: Bus, membership: Membership, queues: Queues) -> None:
        self._bus = bus
        self._membership = membership
        self._queues = queues
        self._broken_since: float | None = None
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
        broken_since, self._broken_since = self._broken_since, None
        await self._bus.connected()
        await queues.ensure(tasks)
        if time.monotonic() >= self._next_replication:
            self._next_replication = time.monotonic() + REPLICATION_INTERVAL
            with suppress(Unavailable):  # a broken stream is for `examine` to find
                await queues.stream.replicate()
        if not (doubted := queues.doubted & tasks.keys()):
            return
        try:
            await queues.examine(doubted)
        except Unavailable:
            if broken_since is None or time.monotonic() < broken_since + PATIENCE:
                self._broken_since = broken_since or time.monotonic()
            else:
                log.warning("the stream has not worked for %.0f s: replacing it", PATIENCE)
                await queues.discard()
            raise
        queues.doubted -= doubted
