"""Speaks for an executor that cannot: its loop is blocked, or its process has been killed.

It needs to know only the executor's id, since Postgres knows its attempts. So it costs a fire
nothing, and it has a connection to NATS only while it is needed.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from ...bus.connection import Bus
from ...config.outage import Outage
from ...config.settings import Settings
from ...domain.firing.stops import ABORTED, INTERRUPTED, Overdue, timed_out
from ...domain.problems import Invalid, Unavailable
from ...domain.wire import Finish, Held, Hello, Outcome, Report
from .ledger_client import LedgerClient
from .note_sender import NoteSender

log = logging.getLogger(__name__)

# Few enough for the smallest message that a server may allow.
_REPORTS_AT_ONCE = 100


class Voucher:
    def __init__(self, settings: Settings, hello: Hello, notes: NoteSender | None = None) -> None:
        """Within the executor's own process it can send the attempts' `notes` too."""
        self.hello = hello
        self.overdue: dict[int, Overdue] = {}  # by fence
        self.in_time: int | None = None  # how many other attempts there are, once that is known
        self._settings = settings
        self._notes = notes
        self._keeping: asyncio.Task[None] | None = None

    def set_needed(self, needed: bool) -> None:
        """Keeps all the executor's leases for as long as that is needed."""
        if needed and (self._keeping is None or self._keeping.done()):
            self._keeping = asyncio.create_task(self._keep())
        elif not needed and self._keeping is not None:
            self._keeping.cancel()
            self._keeping, self.overdue, self.in_time = None, {}, None

    async def end_all(self, outcomes: Mapping[int, Outcome]) -> None:
        """Once the executor is dead: reports its attempts, as interrupted unless given by fence."""
        async with self._ledger() as ledger:
            while left := (await ledger.vouch())[:_REPORTS_AT_ONCE]:
                reports = [
                    Report(a.job_id, a.scheduled_for, a.fence, outcomes.get(a.fence, INTERRUPTED))
                    for a in left
                ]
                if (await ledger.insist("finish", Finish(reports))).again:
                    await asyncio.sleep(0.02)

    async def _keep(self) -> None:
        refusals = Outage(log)
        pause = min(self._settings.worker_lease.total_seconds() / 6, 1.0)
        async with self._ledger() as ledger, asyncio.TaskGroup() as group:
            group.create_task(self._greet(ledger))
            if self._notes:
                group.create_task(self._notes.run(ledger))
            while True:
                try:
                    self._note(await ledger.vouch())
                except Invalid as refusal:
                    refusals.report(f"a blocked worker's leases cannot be kept: {refusal}")
                await asyncio.sleep(pause)

    async def _greet(self, ledger: LedgerClient) -> None:
        while True:
            with suppress(Unavailable):
                await ledger.hello(self.hello)
            await asyncio.sleep(1)

    def _note(self, attempts: list[Held]) -> None:
        now, overdue = time.monotonic(), {}
        for held in attempts:
            if known := self.overdue.get(held.fence):
                overdue[held.fence] = known
            elif held.aborted or held.running_for > held.timeout:
                outcome = ABORTED if held.aborted else timed_out(held.timeout)
                since = now - max(held.running_for - held.timeout, 0)
                overdue[held.fence] = Overdue(held.fence, held.task, held.job_id, outcome, since)
        self.overdue, self.in_time = overdue, len(attempts) - len(overdue)

    @asynccontextmanager
    async def _ledger(self) -> AsyncIterator[LedgerClient]:
        bus = Bus(self._settings, f"{self.hello.worker_id}-voucher")
        connecting = asyncio.create_task(bus.run(asyncio.Event()))
        try:
            yield LedgerClient(bus, self.hello.worker_id)
        finally:
            connecting.cancel()
            await asyncio.wait([connecting])
