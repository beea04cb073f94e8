"""Wires a node together: which actors its roles need, and the order in which they stop."""

import asyncio
import errno
import gc
import logging
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

import uvloop

from ..bus.connection import Bus
from ..bus.queues import Queues
from ..config.settings import Settings
from ..config.telemetry import tracing
from ..domain.ids import process_id
from ..domain.models import WEBHOOK
from ..domain.problems import Invalid, Unavailable
from ..gateway.http.server import HttpServer
from ..gateway.metrics import Metrics
from ..gateway.nats.server import NatsApi
from ..gateway.service.service import Service
from ..gateway.service.views import run_view
from ..store.database import Database
from ..store.migrate import migrate
from ..store.upkeep.archive import Archive
from .executor.executor import Executor
from .executor.tracing import traced
from .membership import Membership
from .scheduler.alerter import Alerter
from .scheduler.janitor import Janitor
from .scheduler.ledger import Ledger
from .scheduler.owner import Owner
from .scheduler.queue_keeper import QueueKeeper
from .scheduler.reaper import Reaper
from .statistician import Statistician
from .supervisor import Actor, pause, supervise
from .webhook.deliver import Webhooks
from .webhook.secrets import Secrets

log = logging.getLogger(__name__)

# Short enough that a dead node's webhooks are sent again within ten seconds.
WEBHOOK_LEASE = 7.0
# The actors have connections of their own, so that no flood of requests can starve them.
ACTOR_CONNECTIONS = 10


class Node:
    def __init__(self, settings: Settings) -> None:
        self.id = process_id(socket.gethostname())
        self.ready = asyncio.Event()
        self.db = Database(settings)
        self._settings = settings
        self._actors_db = Database(settings, ACTOR_CONNECTIONS)
        self._bus = Bus(settings, self.id)
        self._queues = Queues(self._bus, settings.nats_replicas)
        self.membership = Membership(
            self.id, settings.roles, self._actors_db, self._bus, self._queues
        )
        archive = Archive(settings, run_view) if settings.archive_url else None
        self.janitor = Janitor(self._actors_db, settings, self.id, archive)
        self._executor: Executor | None = None
        self._socket = _listen(settings.host, settings.port)
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def run(self, stop: asyncio.Event) -> None:
        async with AsyncExitStack() as resources:
            resources.enter_context(self._socket)
            await resources.enter_async_context(self.db)
            await resources.enter_async_context(self._actors_db)
            if await self._migrate(stop):
                stages = await self._stages(resources)
                announcing = asyncio.create_task(self._announce())
                resources.callback(announcing.cancel)
                await supervise(stages, stop)

    async def _stages(self, resources: AsyncExitStack) -> list[list[Actor]]:
        settings, db, bus = self._settings, self._actors_db, self._bus
        membership, queues = self.membership, self._queues
        owner = Owner(db, membership, queues, pack=settings.pack_fires)
        reaper = Reaper(db, membership, queues)
        statistician = Statistician(db, membership, owner)
        for pool in (self.db, db):
            pool.listeners += [membership.announce, statistician.count]
        service = Service(self.db, membership, settings.allow_targets)
        metrics = Metrics(membership, bus, statistician, reaper, self.janitor)

        is_gateway = "gateway" in settings.roles
        http = HttpServer(
            service,
            self._socket,
            self._readiness,
            metrics.render,
            api=is_gateway,
            trace_url=settings.trace_url,
        )
        taking_work: list[Actor] = [http, NatsApi(service, bus)] if is_gateway else [http]
        scheduling: list[Actor] = []
        recording: list[Actor] = []
        if "webhooks" in settings.roles:
            taking_work.append(await self._webhook_executor(resources))
        if "scheduler" in settings.roles:
            taking_work += [Alerter(db, membership), QueueKeeper(bus, membership, queues)]
            taking_work.append(self.janitor)
            scheduling += [owner, reaper]
            recording += [Ledger(db, bus, membership, queues)]
        return [taking_work, scheduling, [membership], recording, [statistician], [bus]]

    async def _webhook_executor(self, resources: AsyncExitStack) -> Executor:
        settings = self._settings
        webhooks = await resources.enter_async_context(
            Webhooks(
                settings.allow_targets, Secrets(self._actors_db).of, settings.webhook_concurrency
            )
        )
        self._executor = Executor(
            self._bus,
            {WEBHOOK: traced(webhooks.deliver)},
            worker_id=self.id,
            concurrency=settings.webhook_concurrency,
            lease=WEBHOOK_LEASE,
            drain_timeout=settings.drain_timeout.total_seconds(),
            isolate=False,
        )
        return self._executor

    async def _migrate(self, stop: asyncio.Event) -> bool:
        complaint = ""
        while True:
            try:
                if applied := await migrate(self._actors_db):
                    log.info("migrated the schema to version %d", applied[-1])
                return True
            except Unavailable as outage:
                if outage.detail != complaint:
                    log.warning("waiting: %s", complaint := outage.detail)
            if await pause(0.5, stop):
                return False

    def _readiness(self) -> dict[str, bool]:
        postgres, nats = self.membership.reaches_postgres, self._bus.is_up
        # A gateway goes on accepting jobs while NATS is away.
        ready = postgres and (nats or "gateway" in self._settings.roles)
        return {"postgres": postgres, "nats": nats, "ready": ready}

    async def _announce(self) -> None:
        roles, membership = self._settings.roles, self.membership
        while not (  # noqa: ASYNC110
            all(self._readiness().values())
            and ("scheduler" not in roles or membership.buckets)
            and ("webhooks" not in roles or WEBHOOK in membership.roster.executors)
        ):
            await asyncio.sleep(0.02)
        log.info("node %s is ready at %s as %s", self.id, self.url, ", ".join(sorted(roles)))
        self.ready.set()


def run_node(settings: Settings, on_ready: Callable[[Node], Awaitable[None]] | None = None) -> None:
    """Runs a node until SIGINT or SIGTERM, then drains it. A second signal ends it at once."""

    async def main() -> None:
        node, stop = Node(settings), asyncio.Event()

        def on_signal() -> None:
            if stop.is_set():
                running.cancel()
            log.info("stopping")
            stop.set()

        async def when_ready() -> None:
            await node.ready.wait()
            # What start-up made stays for good, so the collector need not look at it again.
            gc.freeze()
            if on_ready:
                await on_ready(node)

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        try:
            async with asyncio.TaskGroup() as group:
                running = group.create_task(node.run(stop))
                waiting = group.create_task(when_ready())
                running.add_done_callback(lambda _: waiting.cancel())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    gc.set_threshold(20_000)
    with tracing("tickwheel"):
        uvloop.run(main())


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        listener = socket.create_server((host, port), family=family, backlog=2048)
        # Connections inherit this. uvloop would set it for them, but asyncio's own loop would not.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except OSError as error:
        reason = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise Invalid(f"cannot listen on {host}:{port}: {reason}") from None
