"""One run's processes on one run's database: NATS, nodes, workers and receivers."""

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import asyncpg
import psutil

from loadtest.bench.api import Api
from loadtest.bench.filling import add_tenants
from loadtest.bench.meter import HARNESS, NATS, NODES, PARTS, POSTGRES, WORKERS, Meter
from loadtest.bench.profiling import profiled, top_statements
from loadtest.bench.programs.receiver import HANG
from loadtest.bench.records import DIRECTORY_VARIABLE, READY, TASKS_VARIABLE
from loadtest.bench.site import Site
from loadtest.children import Child, RunFailed
from tickwheel.cli.embedded import NatsServer
from tickwheel.config.settings import Settings
from tickwheel.gateway.dashboard.guard import COOKIE
from tickwheel.store.access.sign_ins import add_sign_in
from tickwheel.store.access.tenants import key_id_of
from tickwheel.store.database import Database

TENANT = "bench"
PROGRAMS = "loadtest.bench.programs"

_SETTLE_SECONDS = 60
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(60)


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
        self._keys: dict[str, str] = {}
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
        answering, other = await self.start_hosts(2)
        return answering, other + HANG

    async def start_hosts(self, count: int) -> list[str]:
        """Their URLs. What a host does depends on the path that is added."""
        return (await self.spawn(HARNESS, f"{PROGRAMS}.receiver", count).logged(READY)).split()

    async def kill_last_node(self) -> None:
        await self.children[NODES].pop().stop(signal.SIGKILL)

    async def stop(self, part: str) -> None:
        children, self.children[part] = self.children[part], []
        await asyncio.gather(*(child.stop() for child in children))

    def check(self) -> None:
        for children in self.children.values():
            for child in children:
                child.check()

    async def api(self, tenant: str = TENANT) -> Api:
        (api,) = await self.apis([tenant])
        return api

    async def apis(self, tenants: Sequence[str]) -> list[Api]:
        if new := [tenant for tenant in tenants if tenant not in self._keys]:
            self._keys |= await add_tenants(self.sql, new)
        return [Api(self._http, self._url, self._keys[tenant]) for tenant in tenants]

    async def browser(self, tenant: str) -> Api:
        """Signed in to the dashboard too."""
        await self.api(tenant)
        key = self._keys[tenant]
        async with Database(Settings(database_url=self.site.database_url)) as db:
            token = await add_sign_in(db, key_id_of(key))
        return Api(self._http, self._url, key, f"{COOKIE}={token}")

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
        connector = aiohttp.TCPConnector(limit=0)
        session = aiohttp.ClientSession(connector=connector, timeout=_REQUEST_TIMEOUT)
        installation = Installation(site, sql, nats, session)
        for part in (NODES, HARNESS, WORKERS):
            stack.push_async_callback(installation.stop, part)
        await stack.enter_async_context(session)
        yield installation
