"""Passes the endings of jobs on to their followers, for the tenants in this node's buckets.

Each step is one bounded transaction, in which tenants have equal shares. News wakes it at once,
and a look each second finds what lost news would have told.
"""

import asyncio
import time
from itertools import islice

from ...domain.firing.news import News
from ...domain.ids import bucket_of_tenant
from ...store.database import Database
from ...store.followers.countdown import pass_on_endings, tenants_with_endings
from ...store.stride import Stride
from ..membership import Membership
from ..supervisor import pause

LOOK_INTERVAL = 1.0
LOCKED_PAUSE = 0.02
LINKS = 1000
TENANTS = 250


class Sequencer:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership
        self._stride = Stride("endings of followed jobs", LINKS)
        self._line: dict[str, None] = {}  # the tenants that have endings, in turn
        self._wake = asyncio.Event()
        membership.listeners.append(self._hear)

    async def run(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            working = group.create_task(self._work())
            await stop.wait()
            working.cancel()

    def _hear(self, news: News) -> None:
        if news.endings:
            self._admit(news.endings)

    def _admit(self, tenants: list[str]) -> None:
        for tenant in tenants:
            if bucket_of_tenant(tenant) in self._membership.buckets:
                self._line[tenant] = None
                self._wake.set()

    async def _work(self) -> None:
        next_look = 0.0
        while True:
            if time.monotonic() >= next_look:
                async with self._db.session() as session:
                    self._admit(await tenants_with_endings(session))
                next_look = time.monotonic() + LOOK_INTERVAL
            self._wake.clear()
            if self._line:
                await self._step()
            else:
                await pause(next_look - time.monotonic(), self._wake)

    async def _step(self) -> None:
        most = self._stride.size
        tenants = list(islice(self._line, min(TENANTS, most)))
        for tenant in tenants:
            del self._line[tenant]
        with self._stride.taking(most):
            async with self._db.transaction() as session:
                step = await pass_on_endings(session, tenants, most)
        if step.unfinished and step.is_stuck and not self._line:
            await pause(LOCKED_PAUSE, self._wake)
        self._admit(step.unfinished)
