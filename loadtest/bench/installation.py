"""One run's processes on one run's database: NATS, nodes, workers and receivers."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import asyncpg
import psutil

from loadtest.bench.api import Api
from loadtest.bench.meter import HARNESS, NATS, NODES, PARTS, POSTGRES, WORKERS, Meter
from loadtest.bench.profiling import profiled, top_statements
from loadtest.bench.records import DIRECTORY_VARIABLE, READY, TASKS_VARIABLE
from loadtest.bench.site import Site
from loadtest.children import Child, RunFailed
from tickwheel.cli.embedded import NatsServer
from tickwheel.config.settings import Settings
from tickwheel.store.access.tenants import create_key
from tickwheel.store.database import Database

TENANT = "bench"
PROGRAMS = "loadtest.bench.programs"

_SETTLE_SECONDS = 60


class Installation:
    def __init__(
        self, site: Site, sql: "asyncpg.Connection", nats: NatsServer, http: aiohttp.ClientSession
    ) -> None:
        self.site = site
        self.sql = sql
        self.children: dict[str, list[Child]] = {NODES: [], WORKERS: [], HARNESS: []}
        self._nats = nats
        self._http = http
        self._url = ""
        self._apis: dict[str, Api] = {}
        self._started = 0
        self._numbers = 0
        settings = {
            "allow_targets": "127.0.0.1/32",
            "drain_timeout": "2s",
            **site.options.settings,
            "database_url": site.database_url,
            "nats_url": nats.url,
        }
        self._env = _variables(settings) | {DIRECTORY_VARIABLE: str(site.scratch)}

    @property
    def node(self) -> Child:
        return self.children[NODES][0]

    def take_numbers(self, count: int) -> int:
        """The first of `count` numbers that no other job here carries."""
        self._numbers += count
        return self._numbers - count

    def spawn(self, part: str, *arguments: object, **env: str) -> Child:
        self._started += 1
        log = self.site.scratch / f"{part}-{self._started}.log"
        self.children[part].append(Child(arguments, log, self._env | env))
        return self.children[part][-1]

    async def start_nodes(self, count: int = 1, **settings: str) -> float:
        """Gives the seconds until they were ready."""
        self.site.status("starting nodes")
        started = time.monotonic()
        arguments, env = ("tickwheel.cli", "serve", "--port=0"), _variables(settings)
        nodes = [self.spawn(NODES, *arguments, **env) for _ in range(count)]
        urls = [(await node.logged("is ready at")).split()[0] for node in nodes]
        seconds, self._url = time.monotonic() - started, urls[0]
        self._apis.clear()
        if count > 1:
            await self._await_even_shares(count)
        return seconds

    async def start_workers(
        self, *tasks: str, count: int | None = None, concurrency: int | None = None
    ) -> None:
        self.site.status("starting workers")
        options = self.site.options
        arguments = ["tickwheel.cli", "worker", f"{PROGRAMS}.tasks:worker"]
        arguments.append(f"--concurrency={concurrency or options.concurrency}")
        env = {TASKS_VARIABLE: ",".join(tasks)}
        workers = [self.spawn(WORKERS, *arguments, **env) for _ in range(count or options.workers)]
        for worker in workers:
            await worker.logged(READY)

    async def start_receiver(self) -> tuple[str, str]:
        """The URL of a host that answers, and that of one that hangs."""
        receiver = self.spawn(HARNESS, f"{PROGRAMS}.receiver")
        answering, hanging = (await receiver.logged(READY)).split()
        return answering, hanging

    async def stop(self, part: str) -> None:
        children, self.children[part] = self.children[part], []
        await asyncio.gather(*(child.stop() for child in children))

    def check(self) -> None:
        for children in self.children.values():
            for child in children:
                child.check()

    async def api(self, tenant: str = TENANT) -> Api:
        if tenant not in self._apis:
            async with Database(Settings(database_url=self.site.database_url)) as db:
                self._apis[tenant] = Api(self._http, self._url, await create_key(db, tenant))
        return self._apis[tenant]

    async def stored_fires(self, tenant: str) -> int:
        query = "SELECT count(*) FROM tickwheel.fires WHERE starts_with(lane, $1)"
        return int(await self.sql.fetchval(query, f"{tenant} "))

    @asynccontextmanager
    async def metered(self, work: str) -> AsyncIterator[Meter]:
        """Also where `--profile` and `--statements` look."""
        site = self.site
        site.status(work)
        pids: dict[str, Sequence[int]] = {POSTGRES: [site.postgres.pid], NATS: [self._nats.pid]}
        pids |= {part: [child.pid for child in group] for part, group in self.children.items()}
        pids[HARNESS] = [*pids[HARNESS], os.getpid()]
        async with AsyncExitStack() as watchers:
            if site.options.statements:
                await watchers.enter_async_context(top_statements(site, work, self.sql))
            if site.options.profile:
                watched = {part: pids[part][0] for part in (NODES, WORKERS) if pids[part]}
                if WORKERS in watched and (inner := psutil.Process(watched[WORKERS]).children()):
                    watched[WORKERS] = inner[0].pid  # Tickwheel's tasks run in a child
                await watchers.enter_async_context(profiled(site, work, watched))
            meter = Meter({part: pids[part] for part in PARTS})
            yield meter
            meter.stop()

    async def _await_even_shares(self, count: int) -> None:
        api, deadline = await self.api(), time.monotonic() + _SETTLE_SECONDS
        while True:
            shares = [node["buckets"] for node in (await api.get("/v1/stats"))["nodes"]]
            if len(shares) == count and max(shares) - min(shares) <= 1:
                return
            if time.monotonic() > deadline:
                raise RunFailed(f"the nodes did not share the buckets evenly: {shares}")
            await asyncio.sleep(0.1)


def _variables(settings: dict[str, str]) -> dict[str, str]:
    return {f"TICKWHEEL_{name.upper()}": value for name, value in settings.items()}


@asynccontextmanager
async def installed(site: Site, snapshot: str | None = None) -> AsyncIterator[Installation]:
    """An installation in which nothing but the two servers runs yet."""
    async with AsyncExitStack() as stack:
        sql = await stack.enter_async_context(site.database(snapshot))
        nats = stack.enter_context(NatsServer(site.scratch / "nats"))
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        installation = Installation(site, sql, nats, session)
        for part in (NODES, HARNESS, WORKERS):
            stack.push_async_callback(installation.stop, part)
        await stack.enter_async_context(session)
        yield installation
