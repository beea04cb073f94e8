"""A node: the tree of its actors, and what each of them is given."""

import asyncio
import logging
import socket
from contextlib import AsyncExitStack

from ..bus.connection import Bus
from ..bus.queues import Queues
from ..config.outage import Outage
from ..config.settings import Settings
from ..config.troubles import Troubles
from ..domain.ids import process_id
from ..domain.models import WEBHOOK
from ..domain.problems import Unavailable
from ..gateway.http.listener import listen, url_of
from ..gateway.http.server import HttpServer
from ..gateway.metrics import Metrics
from ..gateway.nats.server import NatsApi
from ..gateway.service.letters.actions import LetterActions
from ..gateway.service.run_views import run_view
from ..gateway.service.service import Service
from ..gateway.service.waits import Waits
from ..gateway.siblings import Siblings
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
from .scheduler.sequencer import Sequencer
from .scheduler.settler import Settler
from .statistician import Statistician
from .supervisor import Actor, pause, supervise
from .webhook.deliver import Webhooks
from .webhook.secrets import Secrets

# The process tree: each actor, with the role that a node must have to run it. All start together.
# The stages stop from the top down, and each has ended before the next is told to.
ANY = None
TREE: tuple[dict[type[Actor], str | None], ...] = (
    {
        HttpServer: ANY,
        NatsApi: "gateway",
        Waits: "gateway",
        LetterActions: "gateway",
        Executor: "webhooks",
        Alerter: "scheduler",
        QueueKeeper: "scheduler",
        Janitor: "scheduler",
    },
    {Settler: "scheduler", Sequencer: "scheduler", Owner: "scheduler", Reaper: "scheduler"},
    {Membership: ANY},
    {Ledger: "scheduler"},  # records attempts until the other nodes know that this one has left
    {Statistician: ANY},
    {Bus: ANY},
)

log = logging.getLogger(__name__)

# Short enough that a dead node's webhooks are sent again within ten seconds.
WEBHOOK_LEASE = 7.0
# The actors have connections of their own, so that no flood of requests can starve them.
ACTOR_CONNECTIONS = 10
# Seconds for which a refusal by Postgres counts. The actors try again well within them.
REFUSAL_LASTS = 10.0


class Node:
    def __init__(self, settings: Settings, siblings: Siblings | None = None) -> None:
        self.id = process_id(socket.gethostname())
        self.ready = asyncio.Event()
        self.db = Database(settings)
        self._settings = settings
        self._actors_db = Database(settings, ACTOR_CONNECTIONS)
        self._bus = Bus(settings, self.id)
        self._troubles = Troubles()
        self._actors_db.on_refusal = lambda why: self._troubles.report(
            "postgres_refuses", f"Postgres refuses to record them: {why}", REFUSAL_LASTS
        )
        self._queues = Queues(self._bus, settings.nats_replicas, self._troubles)
        self.membership = Membership(
            self.id, settings.roles, self._actors_db, self._bus, self._queues
        )
        archive = Archive(settings, run_view) if settings.archive_url else None
        self.janitor = Janitor(self._actors_db, settings, self.id, archive)
        self._webhooks = Webhooks(
            settings.allow_targets, Secrets(self._actors_db).of, settings.webhook_concurrency
        )
        self._siblings = siblings
        self._socket = siblings.shared if siblings else listen(settings.host, settings.port)
        self.url = url_of(self._socket)

    async def run(self, stop: asyncio.Event) -> None:
        roles = self._settings.roles
        async with AsyncExitStack() as resources:
            resources.enter_context(self._socket)
            await resources.enter_async_context(self.db)
            await resources.enter_async_context(self._actors_db)
            if not await self._migrate(stop):
                return
            if "webhooks" in roles:
                await resources.enter_async_context(self._webhooks)
            actors = {type(actor): actor for actor in self._actors()}
            stages = [
                [actors[kind] for kind, role in stage.items() if role is ANY or role in roles]
                for stage in TREE
            ]
            announcing = asyncio.create_task(self._announce())
            resources.callback(announcing.cancel)
            await supervise(stages, stop)

    def _actors(self) -> list[Actor]:
        """One of each in `TREE`, whatever the roles: an actor does nothing until it is run."""
        settings, db, bus = self._settings, self._actors_db, self._bus
        membership, queues = self.membership, self._queues
        owner = Owner(db, membership, queues, pack=settings.pack_fires)
        reaper = Reaper(db, membership, queues)
        statistician = Statistician(db, membership, owner)
        for pool in (self.db, db):
            pool.listeners += [membership.announce, statistician.count]
        service = Service(self.db, membership, settings.allow_targets)
        metrics = Metrics(
            membership, bus, statistician, reaper, self.janitor, self._troubles, service.waits
        )
        return [
            HttpServer(
                service,
                self._socket,
                self._readiness,
                self._siblings.for_all(metrics.render) if self._siblings else metrics.render,
                api="gateway" in settings.roles,
                trace_url=settings.trace_url,
            ),
            NatsApi(service, bus),
            service.waits,
            service.letter_actions,
            Executor(
                bus,
                {WEBHOOK: traced(self._webhooks.deliver)},
                worker_id=self.id,
                concurrency=settings.webhook_concurrency,
                lease=WEBHOOK_LEASE,
                drain_timeout=settings.drain_timeout.total_seconds(),
                isolate=False,
            ),
            Alerter(db, membership),
            QueueKeeper(bus, membership, queues),
            self.janitor,
            Settler(db, membership),
            Sequencer(db, membership),
            owner,
            reaper,
            membership,
            Ledger(db, bus, membership, queues),
            statistician,
            bus,
        ]

    async def _migrate(self, stop: asyncio.Event) -> bool:
        outage = Outage(log)
        while True:
            try:
                if applied := await migrate(self._actors_db):
                    log.info("migrated the schema to version %d", applied[-1])
                return True
            except Unavailable as error:
                outage.report(f"waiting: {error.detail}")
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
