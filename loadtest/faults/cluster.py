"""The installation under test. Each node and worker reaches each server through its own link."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import aiohttp

from loadtest.faults.api import Api
from loadtest.faults.clocks import FalseClock
from loadtest.faults.link import Link
from loadtest.faults.member import Member
from loadtest.faults.nats_cluster import NatsCluster
from loadtest.faults.postgres_pair import PostgresPair
from loadtest.faults.receivers import LOG_VARIABLE, webhook_endpoint
from tickwheel.cli.embedded import free_port
from tickwheel.cli.embedded.ports import LOOPBACK
from tickwheel.cli.embedded.server import Server
from tickwheel.config.settings import Settings
from tickwheel.store.access import tenants
from tickwheel.store.database import Database
from tickwheel.store.migrate import migrate

# How many seconds each node's clock is ahead at the start.
CLOCK_OFFSETS = (0, 3600, -3600)
NODES = len(CLOCK_OFFSETS)
WORKERS = 2
# Shorter than the default, so that a freeze can outlast it.
WORKER_LEASE = 7

# The first line of a record with a traceback. A worker rightly logs one for a task that fails.
_TRACEBACK = re.compile(
    r"^(?!.* Task \w+ (?:failed|was stopped))(\S.*)\n(?: .*\n)*?[ |+]*"
    r"(?:Exception Group )?Traceback \(most recent",
    re.MULTILINE,
)


class Cluster:
    def __init__(self, directory: Path) -> None:
        self.postgres = PostgresPair(directory)
        self.nats = NatsCluster(directory)
        self.nodes: list[Member] = []
        self.workers: list[Member] = []
        self.urls = [f"http://{LOOPBACK}:{free_port()}" for _ in range(NODES)]
        self.clocks = [
            FalseClock(directory / f"node-{n}.clock", offset)
            for n, offset in enumerate(CLOCK_OFFSETS)
        ]
        self.receipts = directory / "receipts.jsonl"
        self._directory = directory
        self._stack = AsyncExitStack()

    @property
    def members(self) -> list[Member]:
        return self.nodes + self.workers

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._stack as stack:
            self.receipts.touch()
            await stack.enter_async_context(self.nats)
            await stack.enter_async_context(self.postgres)
            async with Database(Settings(database_url=self.postgres.primary.url)) as db:
                await migrate(db)
                key = await tenants.create_key(db, "faults")
            self.target = await stack.enter_async_context(webhook_endpoint(self.receipts))
            self.http = await stack.enter_async_context(
                aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
            )
            self.api = Api(self.http, self.urls, key)
            for n in range(NODES):
                self.nodes.append(await self._start_node(n))
            for n in range(WORKERS):
                arguments = ["worker", "loadtest.faults.receivers:worker"]
                self.workers.append(await self._start(f"worker-{n}", arguments, {}, {}))
            await asyncio.gather(*(member.ready() for member in self.members))
            yield

    def tracebacks(self) -> list[str]:
        return [
            f"{life.log.name} has a traceback: {line}"
            for member in self.members
            for life in member.lives
            for line in _TRACEBACK.findall(life.output)
        ]

    async def _start_node(self, n: int) -> Member:
        link = await self._link(lambda: self.postgres.primary.port)
        settings = self.clocks[n].environment | {
            "TICKWHEEL_DATABASE_URL": _through(link, self.postgres.primary) + "?sslmode=disable",
            "TICKWHEEL_ALLOW_TARGETS": f"{LOOPBACK}/32",
        }
        arguments = ["serve", "--port", self.urls[n].rpartition(":")[2]]
        return await self._start(f"node-{n}", arguments, settings, {"postgres": [link]})

    async def _start(
        self,
        name: str,
        arguments: list[str],
        settings: dict[str, str],
        links: dict[str, list[Link]],
    ) -> Member:
        servers = self.nats.servers
        links["nats"] = [await self._link(partial(int, server.port)) for server in servers]
        environment = {
            **settings,
            "PYTHONDONTWRITEBYTECODE": "",  # or each restart would compile every import again
            "TICKWHEEL_NATS_URL": ",".join(map(_through, links["nats"], servers)),
            "TICKWHEEL_NATS_REPLICAS": str(len(servers)),
            "TICKWHEEL_WORKER_LEASE": f"{WORKER_LEASE}s",
            LOG_VARIABLE: str(self.receipts),
        }
        member = Member(name, self._directory, arguments, environment, links)
        return await self._stack.enter_async_context(member)

    async def _link(self, destination: Callable[[], int]) -> Link:
        return await self._stack.enter_async_context(Link(destination))


def _through(link: Link, server: Server) -> str:
    return server.url.replace(f"@{LOOPBACK}:{server.port}", f"@{LOOPBACK}:{link.port}")
