"""The ledger: starts, renews and finishes attempts for executors, which need only NATS for it.

Requests that wait together share a commit. Every request can be repeated. An empty answer means
that Postgres is away.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import json
from nats.aio.msg import Msg

from ...bus.connection import Bus
from ...bus.queues import Queues
from ...bus.subjects import ANY_LEDGER
from ...domain.jobs.validation import check_task
from ...domain.problems import Invalid, Unavailable
from ...domain.wire import (
    Claim,
    Finish,
    Hello,
    Release,
    Renew,
    Report,
    Start,
    Verdicts,
    Welcome,
    bounded,
)
from ...store import cluster
from ...store.batcher import Batcher
from ...store.database import Database
from ...store.fires.finish import finish
from ...store.fires.start import Denial, denials_of, release, renew, start
from ..membership import LONGEST_GAP, Membership

log = logging.getLogger(__name__)

MOST_REQUESTS = 10_000

Denials = dict[int, Denial]


class Ledger:
    def __init__(self, db: Database, bus: Bus, membership: Membership, queues: Queues) -> None:
        self._db = db
        self._bus = bus
        self._membership = membership
        self._queues = queues
        self._starts = Batcher(self._start)
        self._renewals = Batcher(self._renew, mailbox=100_000)
        self._finishes = Batcher(self._finish, batch=1000)
        self._releases = Batcher(self._release, batch=1)
        self._hellos = Batcher(self._greet)

    async def run(self, stop: asyncio.Event) -> None:
        answering: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:

            async def on_request(message: Msg) -> None:
                if len(answering) < MOST_REQUESTS and self._bus.may_reply_to(message.reply):
                    answering.add(task := group.create_task(self._answer(message)))
                    task.add_done_callback(answering.discard)

            # The node's own subject has no queue group: after a reconnection, the dead
            # connection would stay in it and get half of the requests.
            interests = [
                await self._bus.subscribe(self._bus.subjects.ledger(name, "*"), on_request, queue)
                for name, queue in ((self._membership.node_id, ""), (ANY_LEDGER, ANY_LEDGER))
            ]
            try:
                await stop.wait()
            finally:
                for interest in interests:
                    await self._bus.unsubscribe(interest)

    async def _answer(self, message: Msg) -> None:
        operation = message.subject.rpartition(".")[2]
        answer = b""
        try:
            answer = json.encode(await self._handle(operation, message.data))
        except Unavailable:
            pass
        except (msgspec.DecodeError, Invalid) as error:
            log.warning("an executor's %s request is invalid: %s", operation, error)
        except Exception:
            log.exception("an executor's %s request failed", operation)
        await self._bus.publish(message.reply, answer)

    async def _handle(self, operation: str, body: bytes) -> Verdicts | Welcome:
        match operation:
            case "start":
                asked = json.decode(body, type=Start)
                denials = await self._starts.submit(asked, len(asked.claims))
            case "finish":
                ended = json.decode(body, type=Finish)
                denials = await self._finishes.submit(ended, len(ended.reports))
            case "renew":
                held = json.decode(body, type=Renew)
                denials = await self._renewals.submit(held, len(held.claims))
            case "release":
                denials = await self._releases.submit(json.decode(body, type=Release))
            case "hello":
                return await self._welcome(json.decode(body, type=Hello))
            case _:
                raise Invalid("there is no such operation")
        verdicts = Verdicts(self._membership.clock.now())
        for fence, denial in denials.items():
            getattr(verdicts, denial).append(fence)
        return verdicts

    async def _welcome(self, hello: Hello) -> Welcome:
        known = self._membership.roster.executors
        if new := [check_task(task, "task") for task in hello.tasks if task not in known]:
            with suppress(Unavailable):  # the queue keeper goes on trying
                await self._queues.ensure(new)
        await self._hellos.submit(hello)
        return Welcome(self._membership.roster.schedulers, self._bus.domain)

    async def _start(self, requests: list[Start]) -> list[Denials]:
        return await start(self._db, requests)

    async def _renew(self, requests: list[Renew]) -> list[Denials]:
        # Renewals must not wait on a dead connection while the heartbeat counts as healthy.
        async with self._db.session(LONGEST_GAP) as session:
            denials = await renew(session, [c for request in requests for c in request.claims])
        return [_those_of(request.claims, denials) for request in requests]

    async def _finish(self, requests: list[Finish]) -> list[Denials]:
        reports = [
            Report(report.job_id, report.scheduled_for, report.fence, bounded(report.outcome))
            for request in requests
            for report in request.reports
        ]
        async with self._db.transaction() as session:
            recorded = await finish(session, reports)
            rest = [report for report in reports if report.fence not in recorded]
            denials = await denials_of(session, rest)
        return [_those_of(request.reports, denials) for request in requests]

    async def _release(self, requests: list[Release]) -> list[Denials]:
        async with self._db.transaction() as session:
            return [await release(session, request) for request in requests]

    async def _greet(self, hellos: list[Hello]) -> list[None]:
        async with self._db.session() as session:
            await cluster.greet(session, hellos)
        return [None] * len(hellos)


def _those_of(claims: Sequence[Claim], denials: Denials) -> Denials:
    return {c.fence: denials[c.fence] for c in claims if c.fence in denials} if denials else {}
