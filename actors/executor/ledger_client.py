"""An executor's line to the ledger.

It keeps to one node's ledger. When that is silent it asks the next as well, and takes whichever
answer comes first: a frozen node costs little time, and a slow one's work is not thrown away.
The queue group serves only to find the nodes, since a frozen one stays in it for minutes.
"""

import asyncio
import itertools
import logging
import math
import time
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct, json

from ...bus.connection import Bus
from ...bus.subjects import ANY_LEDGER
from ...config.outage import Outage
from ...domain.problems import Invalid, Unavailable
from ...domain.wire import (
    Annotate,
    Finish,
    Held,
    Hello,
    Note,
    Refusal,
    Release,
    Renew,
    Start,
    Verdicts,
    Vouch,
    Vouched,
    Welcome,
)

log = logging.getLogger(__name__)

# Seconds of silence before another node is asked, and before an answer is no longer awaited.
PATIENCE = 1.5
TIMEOUT = 10.0
RETRY_PAUSE = 0.025
LONGEST_PAUSE = 0.4
SHUN_FOR = 6.0
# Seconds for which a request may be repeated before that is logged.
QUIET_FOR = 5.0
# No less than what a request takes besides its items.
ENVELOPE_BYTES = 400


class LedgerClient:
    def __init__(self, bus: Bus, worker_id: str) -> None:
        self.takes_notes = False  # a node of 0.1.0 does not, and would log each
        self._bus = bus
        self._worker_id = worker_id
        self._ledgers: list[str] = []
        self._shunned: dict[str, float] = {}  # until when
        self._outage = Outage(log)
        self._busy: dict[str, tuple[set[int], float]] = {}  # by operation: fences, and since when

    async def hello(self, hello: Hello) -> None:
        try:
            answer = await self._first_answer("hello", hello, range(len(self._ledgers) + 2))
        except Invalid as refusal:
            self._outage.report(f"the nodes refuse this executor: {refusal}")
            raise Unavailable(refusal.detail) from None
        welcome = json.decode(answer, type=Welcome)
        self._bus.nodes_domain = welcome.domain
        self.takes_notes = welcome.takes_notes
        # Each executor has its own order of preference, which spreads them over the nodes.
        self._ledgers = sorted(
            welcome.ledgers, key=lambda node: zlib.crc32(f"{self._worker_id}{node}".encode())
        )

    async def insist(
        self, operation: str, request: Start | Renew | Finish | Release, fresh_for: float = math.inf
    ) -> Verdicts:
        """Asks until there is an answer, to a question at most `fresh_for` seconds old."""
        try:
            answer = await self._first_answer(operation, request, itertools.count(), fresh_for)
        except Invalid as refusal:
            log.error("a node cannot read a %s request, which is given up: %s", operation, refusal)
            claims = request.reports if isinstance(request, Finish) else request.claims
            return Verdicts(datetime.now(UTC), refused=[claim.fence for claim in claims])
        verdicts = json.decode(answer, type=Verdicts)
        self._note_busy(operation, verdicts.again)
        return verdicts

    async def note(self, notes: list[Note]) -> set[int]:
        """Asks once, and gives the fences for which there is no need to ask again."""
        fences = {note.fence for note in notes}
        body = json.encode(Annotate(notes))
        if not (answer := await self._ask(self._choose("note"), "note", body, 2 * PATIENCE)):
            return set()
        if answer.startswith(b'{"invalid"'):
            self._outage.report(f"a node cannot read progress and logs: {answer.decode()}")
            return fences
        return fences.difference(json.decode(answer, type=Verdicts).again)

    async def vouch(self) -> list[Held]:
        """Asks until there is an answer. Raises `Invalid`."""
        answer = await self._first_answer("vouch", Vouch(self._worker_id), itertools.count())
        return json.decode(answer, type=Vouched).attempts

    def _note_busy(self, operation: str, again: list[int]) -> None:
        now = time.monotonic()
        before, since = self._busy.pop(operation, (set(), now))
        if not (still := before.intersection(again)):
            still, since = set(again), now
        elif now - since > QUIET_FOR:
            log.warning("a %s request waits for a job that is locked in Postgres", operation)
            since = now + 60
        if still:
            self._busy[operation] = still, since

    async def _first_answer(
        self, operation: str, request: Struct, tries: Iterable[int], fresh_for: float = math.inf
    ) -> bytes:
        body, wait, began = json.encode(request), RETRY_PAUSE, time.monotonic()
        asking: dict[asyncio.Task[bytes | None], tuple[str, float]] = {}
        try:
            for _ in tries:
                node, now = self._choose(operation), time.monotonic()
                latest = asyncio.create_task(self._ask(node, operation, body))
                asking[latest], deadline = (node, now), now + PATIENCE
                while latest in asking and (left := deadline - time.monotonic()) > 0:
                    done, _pending = await asyncio.wait(
                        asking, timeout=left, return_when=asyncio.FIRST_COMPLETED
                    )
                    for task in done:
                        asked_of, asked = asking.pop(task)
                        if (answer := task.result()) and time.monotonic() - asked <= fresh_for:
                            self._shunned.pop(asked_of, None)
                            if answer.startswith(b'{"invalid"'):
                                raise Invalid(json.decode(answer, type=Refusal).invalid)
                            if asked - began > QUIET_FOR:
                                self._outage.end(f"the {operation} request has been answered")
                            return answer
                self._shunned[node] = time.monotonic() + SHUN_FOR
                if time.monotonic() - began > QUIET_FOR and operation != "hello":
                    self._outage.report(
                        f"no node has answered a {operation} request for {QUIET_FOR:g} s, and it is"
                        " being repeated: the nodes' logs say if Postgres is the cause"
                    )
                if latest not in asking:
                    await asyncio.sleep(wait)
                    wait = min(wait * 2, LONGEST_PAUSE)
        finally:
            for task in asking:
                task.cancel()
        raise Unavailable("no scheduler node answers")

    @property
    def room(self) -> int:
        """The bytes that a request may have."""
        return self._bus.room

    def _choose(self, operation: str) -> str:
        """The most preferred node that has not failed lately, else the one that failed first."""
        now = time.monotonic()
        self._shunned = {node: until for node, until in self._shunned.items() if until > now}
        searching = operation == "hello" or not self._ledgers
        nodes = [*self._ledgers, ANY_LEDGER] if searching else self._ledgers
        return min(nodes, key=lambda node: self._shunned.get(node, 0))

    async def _ask(
        self, node: str, operation: str, body: bytes, seconds: float = TIMEOUT
    ) -> bytes | None:
        subject = self._bus.subjects.ledger(node, operation)
        try:
            return await self._bus.request(subject, body, seconds)
        except Unavailable:
            return None
