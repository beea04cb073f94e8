"""Makes the stream and its consumers, and makes them again whenever NATS has lost them."""

import asyncio
import logging

from tickwheel.actors.membership import Membership
from tickwheel.actors.supervisor import pause
from tickwheel.domain.problems import Unavailable
from tickwheel.store.bus import Bus
from tickwheel.store.queues import Queues

log = logging.getLogger(__name__)

INTERVAL = 1.5


class QueueKeeper:
    def __init__(self, bus: Bus, membership: Membership, queues: Queues) -> None:
        self._bus = bus
        self._membership = membership
        self._queues = queues

    async def run(self, stop: asyncio.Event) -> None:
        complaint = ""
        while not stop.is_set():
            await self._bus.connected()
            try:
                await self._queues.ensure(self._membership.roster.executors)
                complaint = ""
            except Unavailable as outage:
                if outage.detail != complaint:
                    log.warning("%s", complaint := outage.detail)
            await pause(INTERVAL / 3 if complaint else INTERVAL, stop)
