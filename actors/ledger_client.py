"""An executor's line to the ledger.

It keeps to one node's ledger, and moves to another when that falls silent. Asking the queue
group each time would lose a share of all requests to a frozen node, for minutes.
"""

import asyncio
import time
import zlib

from msgspec import Struct, json

from tickwheel.domain.problems import Unavailable
from tickwheel.domain.wire import Hello, Verdicts, Welcome
from tickwheel.store.bus import Bus
from tickwheel.store.subjects import ANY_LEDGER

TIMEOUT = 2.0
RETRY_PAUSE = 0.05
LONGEST_PAUSE = 0.4
SHUN_FOR = 6.0


class LedgerClient:
    def __init__(self, bus: Bus, worker_id: str) -> None:
        self._bus = bus
        self._worker_id = worker_id
        self._ledgers: list[str] = []
        self._shunned: dict[str, float] = {}

    async def hello(self, hello: Hello) -> None:
        welcome = json.decode(await self._ask("hello", json.encode(hello)), type=Welcome)
        # Each executor has its own order of preference, which spreads them over the nodes.
        self._ledgers = sorted(
            welcome.ledgers, key=lambda node: zlib.crc32(f"{self._worker_id}{node}".encode())
        )

    async def insist(self, operation: str, request: Struct) -> Verdicts:
        """Asks until there is an answer, and a fresh one."""
        body, wait = json.encode(request), RETRY_PAUSE
        while True:
            asked = time.monotonic()
            try:
                answer = await self._ask(operation, body)
            except Unavailable:
                await asyncio.sleep(wait)
                wait = min(wait * 2, LONGEST_PAUSE)
                continue
            # If this process was frozen meanwhile, a grant may have run out.
            if time.monotonic() - asked <= TIMEOUT:
                return json.decode(answer, type=Verdicts)

    async def _ask(self, operation: str, body: bytes) -> bytes:
        now = time.monotonic()
        self._shunned = {node: until for node, until in self._shunned.items() if until > now}
        node = next((node for node in self._ledgers if node not in self._shunned), ANY_LEDGER)
        try:
            return await self._bus.request(
                self._bus.subjects.ledger(node, operation), body, TIMEOUT
            )
        except Unavailable:
            self._shunned[node] = time.monotonic() + SHUN_FOR
            raise
