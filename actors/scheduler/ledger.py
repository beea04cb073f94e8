"""The ledger: starts, renews, annotates and finishes attempts for executors, which need only NATS.

Requests that wait together share a commit. Every request can be repeated. An empty answer means
that Postgres is away, and a `Refusal` that the request cannot be read. An item that is at fault
fails alone.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct, json, structs
from nats.aio.msg import Msg

from ...bus.connection import Bus
from ...bus.queues import Queues
from ...bus.subjects import ANY_LEDGER
from ...domain.jobs.checks import check_task
from ...domain.problems import Invalid, Unavailable
from ...domain.wire import (
    Annotate,
    Claim,
    Finish,
    Hello,
    Outcome,
    Refusal,
    Release,
    Renew,
    Report,
    Start,
    Verdicts,
    Vouch,
    Vouched,
    Welcome,
    bounded,
)
from ...store import cluster
from ...store.batcher import Batcher
from ...store.database import Database
from ...store.fires.finish import finish
from ...store.fires.start import Denial, denials_of, release, renew, start, vouch
from ...store.notes.writing import write_notes
from ...store.session import is_bad_value
from ..membership import LONGEST_GAP, Membership

log = logging.getLogger(__name__)

MOST_REQUESTS = 10_000
# The attempts in an answer to `vouch`, and the room for each, there and in the report of its end.
MOST_HELD = 200
HELD_BYTES = 320

Denials = dict[int, Denial]
Request = TypeVar("Request", Start, Renew, Annotate, Finish, Release)
_ITEMS = {Annotate: "notes", Finish: "reports"}


class _Unread(Struct):
    reports: list[Raw]


class Ledger:
    def __init__(self, db: Database, bus: Bus, membership: Membership, queues: Queues) -> None:
        self._db = db
        self._bus = bus
        self._membership = membership
        self._queues = queues
        self._starts = Batcher("starts", self._start)
        self._renewals = Batcher("renewals", self._renew, mailbox=100_000)
        self._finishes = Batcher("reports", self._finish, batch=1000)
        self._notes = Batcher("notes", self._note, batch=200, mailbox=2000)
        self._releases = Batcher("releases", self._release, batch=1000)
        self._hellos = Batcher("greetings", self._greet)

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
        except (msgspec.DecodeError, UnicodeError, RecursionError, Invalid) as error:
            log.warning("an executor's %s request is invalid: %s", operation, error)
            answer = json.encode(Refusal(str(error)[:1000]))
        except Exception:
            log.exception("an executor's %s request failed", operation)
        await self._bus.publish(message.reply, answer)

    async def _handle(self, operation: str, body: bytes) -> Verdicts | Vouched | Welcome:
        match operation:
            case "start":
                denials = await _submit(self._starts, json.decode(body, type=Start))
            case "finish":
                denials = await _submit(self._finishes, _read_finish(body))
            case "renew":
                denials = await _submit(self._renewals, json.decode(body, type=Renew))
            case "note":
                denials = await _submit(self._notes, json.decode(body, type=Annotate))
            case "release":
                denials = await _submit(self._releases, json.decode(body, type=Release))
            case "vouch":
                worker_id = json.decode(body, type=Vouch).worker_id
                most = min(MOST_HELD, self._bus.room // HELD_BYTES)
                async with self._db.session(LONGEST_GAP) as session:
                    return Vouched(await vouch(session, worker_id, most))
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
        return Welcome(self._membership.roster.schedulers, self._bus.domain, takes_notes=True)

    async def _start(self, requests: list[Start]) -> list[Denials]:
        return await start(self._db, requests)

    async def _renew(self, requests: list[Renew]) -> list[Denials]:
        # Renewals must not wait on a dead connection while the heartbeat counts as healthy.
        async with self._db.session(LONGEST_GAP) as session:
            denials = await renew(session, [c for request in requests for c in request.claims])
        return [_those_of(request.claims, denials) for request in requests]

    async def _note(self, requests: list[Annotate]) -> list[Denials]:
        notes = [note for request in requests for note in request.notes]
        async with self._db.session() as session:
            written = await write_notes(session, notes)
            denials = await denials_of(session, [n for n in notes if n.fence not in written])
        return [_those_of(request.notes, denials) for request in requests]

    async def _finish(self, requests: list[Finish]) -> list[Denials]:
        reports = [
            Report(report.job_id, report.scheduled_for, report.fence, bounded(report.outcome))
            for request in requests
            for report in request.reports
        ]
        # Each half of a request that was split has all its notes.
        if notes := [note for request in requests for note in request.notes]:
            fences = {report.fence for report in reports}
            notes = [note for note in notes if note.fence in fences]
        async with self._db.transaction() as session:
            recorded = await finish(session, reports, notes)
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


async def _submit(batcher: Batcher[Request, Denials], request: Request) -> Denials:
    """Halves a request that is too large, or has a value which Postgres refuses."""
    field = _ITEMS.get(type(request), "claims")
    items: list[Claim] = getattr(request, field)
    try:
        if len(items) <= batcher.stride.size:
            return await batcher.submit(request, len(items))
    except Exception as error:
        if not is_bad_value(error):
            raise
        if len(items) <= 1:
            log.error("refused what an executor said of %.200s: %.500s", items, error)
            return {item.fence: "refused" for item in items}
    denials: Denials = {}
    for half in (items[: len(items) // 2], items[len(items) // 2 :]):
        denials |= await _submit(batcher, structs.replace(request, **{field: half}))
    return denials


def _read_finish(body: bytes) -> Finish:
    """A worker of 0.1.0 passes on whatever a task has put into its `Retry`."""
    with suppress(msgspec.ValidationError):
        return json.decode(body, type=Finish)
    reports = []
    for raw in json.decode(body, type=_Unread).reports:
        try:
            reports.append(json.decode(raw, type=Report, strict=False))
        except msgspec.ValidationError as error:
            why = f"its worker's report cannot be read ({error}): {bytes(raw)[:2000]!r}"
            log.error("an attempt has failed, since %s", why)
            with suppress(msgspec.ValidationError):  # it does not even say which
                claim = json.decode(raw, type=Claim)
                outcome = Outcome("FAILED", error=why, error_code="invalid_report")
                reports.append(Report(claim.job_id, claim.scheduled_for, claim.fence, outcome))
    return Finish(reports)


def _those_of(claims: Sequence[Claim], denials: Denials) -> Denials:
    return {c.fence: denials[c.fence] for c in claims if c.fence in denials} if denials else {}
