"""A node's place in the cluster: its lease, its buckets, the time, and the news of other nodes.

Buckets follow from the list of live schedulers, so there is nothing to hand over. While two nodes
disagree about that list, a bucket has two owners or, for a second at most, none.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from nats.aio.msg import Msg

from ..bus.connection import Bus
from ..bus.queues import Queues
from ..config.outage import Outage
from ..domain.claiming.roster import Roster
from ..domain.firing.news import News
from ..domain.problems import Unavailable
from ..store import cluster
from ..store.database import Database
from ..store.session import Session
from .supervisor import pause

log = logging.getLogger(__name__)

HEARTBEAT = 1.0
# A longer gap between heartbeats means that this node, or Postgres, was away.
LONGEST_GAP = 2.5


class Clock:
    """Postgres's time, carried on by the monotonic clock. The machine's own time is never read."""

    def __init__(self) -> None:
        self._offsets: deque[float] = deque(maxlen=4)
        self._offset: float | None = None

    def set(self, postgres_time: datetime) -> None:
        # Each reading is old by the time it arrives, so the greatest is the best, and not ahead.
        self._offsets.append(postgres_time.timestamp() - time.monotonic())
        self._offset = max(self._offsets)

    @property
    def is_set(self) -> bool:
        return self._offset is not None

    def seconds(self) -> float:
        if self._offset is None:
            raise Unavailable("Postgres has not answered yet")
        return time.monotonic() + self._offset

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.seconds(), UTC)


class Membership:
    def __init__(
        self, node_id: str, roles: frozenset[str], db: Database, bus: Bus, queues: Queues
    ) -> None:
        self.node_id = node_id
        self.clock = Clock()
        self.roster = Roster([], [], [])
        self.buckets = range(0)
        self.listeners: list[Callable[[News], None]] = []
        self._roles = roles
        self._db = db
        self._bus = bus
        self._queues = queues
        self._last_beat = self._steady_since = float("-inf")
        self._beat_now = asyncio.Event()
        self._troubled: dict[str, tuple[list[str], float]] = {}  # by node, with when it said so
        self._outbox: asyncio.Queue[News] = asyncio.Queue(1000)

    @property
    def reaches_postgres(self) -> bool:
        return time.monotonic() - self._last_beat < LONGEST_GAP

    @property
    def healthy_for(self) -> float:
        """Seconds for which both Postgres and NATS have answered without a break."""
        if not self.reaches_postgres or self._bus.steady_since is None:
            return 0.0
        return time.monotonic() - max(self._steady_since, self._bus.steady_since)

    def troubles_of(self, node_id: str) -> list[str]:
        """What holds up that node's fires. It travels as news, since Postgres may be the cause."""
        if node_id == self.node_id:
            return list(self._queues.troubles.current().values())
        troubles, heard = self._troubled.get(node_id, ([], 0.0))
        return troubles if time.monotonic() - heard < cluster.NODE_LEASE else []

    def announce(self, session: Session) -> None:
        """Passes on what a commit of this node changed."""
        if news := session.news:
            news.origin = self.node_id
            self._hear(news)
            with suppress(asyncio.QueueFull):
                self._outbox.put_nowait(news)

    async def run(self, stop: asyncio.Event) -> None:
        interest = await self._bus.subscribe(self._bus.subjects.news, self._on_message)
        try:
            async with asyncio.TaskGroup() as group:
                loops = [group.create_task(self._beat()), group.create_task(self._send())]
                await stop.wait()
                for loop in loops:
                    loop.cancel()
        finally:
            await self._bus.unsubscribe(interest)
        self.buckets = range(0)
        async with self._db.session(LONGEST_GAP) as session:
            await cluster.leave(session, self.node_id)
        await self._publish(News(self.node_id, roster_changed=True))

    async def _beat(self) -> None:
        outage = Outage(log)
        while True:
            self._beat_now.clear()
            try:
                await self._renew()
                outage.end("Postgres answers again")
            except Unavailable as error:
                self._last_beat = float("-inf")
                outage.report(error.detail)
            if troubles := self.troubles_of(self.node_id):
                await self._publish(News(self.node_id, troubles=troubles))
            settled = not outage.ongoing and ("scheduler" in self._roles) == bool(self.buckets)
            await pause(HEARTBEAT if settled else HEARTBEAT / 5, self._beat_now)

    async def _renew(self) -> None:
        # Buckets are no use to a node that cannot publish their fires.
        can_publish = self._bus.is_up and self._queues.exist
        roles = self._roles if can_publish else self._roles - {"scheduler"}
        async with self._db.session(LONGEST_GAP) as session:
            now, roster = await cluster.heartbeat(session, self.node_id, roles, self.buckets)
        self.clock.set(now)
        if not self.reaches_postgres:
            self._steady_since = time.monotonic()
        self._last_beat = time.monotonic()

        before, self.roster = self.roster, roster
        buckets = roster.buckets_of(self.node_id)
        if buckets != self.buckets:
            log.debug("owns %d buckets from %d on", len(buckets), buckets.start)
            self.buckets = buckets
            self._beat_now.set()
        if (self.node_id in before.schedulers) != (self.node_id in roster.schedulers):
            await self._publish(News(self.node_id, roster_changed=True))
        for listener in self.listeners:
            listener(News())

    async def _send(self) -> None:
        while True:
            news = await self._outbox.get()
            if len(self.roster.nodes) > 1 or news.roster_changed:
                await self._publish(news)

    async def _publish(self, news: News) -> None:
        if len(body := msgspec.json.encode(news)) <= self._bus.room:
            await self._bus.publish(self._bus.subjects.news, body)
        else:
            for half in news.halves():
                await self._publish(half)

    async def _on_message(self, message: Msg) -> None:
        with suppress(msgspec.DecodeError):
            news = msgspec.json.decode(message.data, type=News)
            if news.troubles:
                self._troubled = {n: t for n, t in self._troubled.items() if self.troubles_of(n)}
                self._troubled[news.origin] = news.troubles, time.monotonic()
            elif news.origin != self.node_id:
                self._hear(news)

    def _hear(self, news: News) -> None:
        if news.roster_changed:
            self._beat_now.set()
        for listener in self.listeners:
            listener(news)
