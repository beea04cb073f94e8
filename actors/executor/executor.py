"""The executor: pulls fires, has the ledger start them, acks, and runs them.

The same actor delivers webhooks in nodes and runs Python tasks in workers. It pulls only while it
has room, and hands back what it turns out to have no room for. Once a fire has its verdict, the
lease in Postgres owns its recovery, so NATS never redelivers a long task.
"""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from ...bus.connection import Bus
from ...domain.firing.attempt import Attempt
from ...domain.firing.stops import Overdue
from ...domain.problems import Unavailable
from ...domain.wire import Fire, Hello, Start, claim_of
from ..supervisor import pause
from .attempts import Handler, Run, Runner
from .intake import Delivery, Intake
from .ledger_client import PATIENCE, LedgerClient
from .note_sender import NoteSender
from .reporter import BUSY_PAUSE, Reporter
from .suspects import Suspects
from .tally import Tally

__all__ = ["Executor", "Handler"]

log = logging.getLogger(__name__)

HELLO_INTERVAL = 1.25
# A fire that has waited this long for a slot goes back, since another executor may be idle.
LONGEST_WAIT = 0.2
FLUSH_TIMEOUT = 4.0


class Executor:
    def __init__(
        self,
        bus: Bus,
        handlers: Mapping[str, Handler],
        *,
        worker_id: str,
        concurrency: int,
        lease: float,
        drain_timeout: float,
        isolate: bool,
        stuck_after: float | None = None,
    ) -> None:
        """With `isolate`, fires that keep losing their executor are kept apart.

        `stuck_after` is for a supervised process. Its drain does not wait for an attempt that is
        overdue by that much, and leaves whatever still runs for the supervisor to report.
        """
        self.ready = asyncio.Event()
        self.reaches_node = False  # whether its last greeting was answered
        self._bus = bus
        self._handlers = handlers
        self.hello = Hello(worker_id, list(handlers), concurrency)
        self._concurrency = concurrency
        self._lease = lease
        self._drain_timeout = drain_timeout
        self._isolate = isolate
        self._stuck_after = stuck_after
        self._ledger = LedgerClient(bus, worker_id)
        self.note_sender = NoteSender(lambda: self.runs)
        self._may_pull = asyncio.Event()
        self._may_start = asyncio.Event()
        self._begin()

    @property
    def runs(self) -> dict[int, Run]:
        return self._runner.runs

    @property
    def tally(self) -> Tally:
        return self._runner.tally

    @property
    def reaches_nats(self) -> bool:
        return self._bus.is_up

    def overdue(self, now: float) -> list[Overdue]:
        return self._runner.overdue(now)

    def _begin(self) -> None:
        self._token = secrets.randbits(53)
        # Each fence from its arrival until the ledger has had the last word. The token is the same
        # for all deliveries, so this set is what keeps a duplicate from running.
        self._known: set[int] = set()
        self._waiting: deque[Delivery] = deque()
        self._unstarted = 0
        self._suspects = Suspects(self._known)
        self._reporter = Reporter(self._ledger, self._token, self._known)
        self._runner = Runner(self._handlers, self._ledger, self._reporter, self._lease, self._wake)
        self._intake = Intake(self._bus, self._handlers, self._receive)

    async def run(self, stop: asyncio.Event) -> None:
        self._begin()
        try:
            async with self._intake, asyncio.TaskGroup() as group:
                inviting = [
                    group.create_task(loop) for loop in (self._greet(self.hello), self._pull())
                ]
                working = [
                    group.create_task(loop())
                    for loop in (self._start, self._reporter.run, self._runner.keep_leases)
                ]
                working.append(group.create_task(self.note_sender.run(self._ledger)))
                await stop.wait()
                for task in inviting:
                    task.cancel()
                deadline = time.monotonic() + self._drain_timeout
                goodbye = self.hello = Hello(self.hello.worker_id, [], self._concurrency)
                with suppress(Unavailable):
                    await self._ledger.hello(goodbye)
                # The answers name the live nodes, all of which may be replaced during the drain.
                working.append(group.create_task(self._greet(goodbye)))
                await self._drain(deadline)
                for task in working:
                    task.cancel()
        except BaseException:
            await self._runner.interrupt()
            raise

    async def _drain(self, deadline: float) -> None:
        await _until(lambda: not self._intake.is_pulling(), deadline - time.monotonic())
        await _until(
            lambda: not self._unstarted, min(LONGEST_WAIT * 5, deadline - time.monotonic())
        )
        self._concurrency, concurrency = 0, self._concurrency
        try:
            # A start that the ledger has yet to answer becomes a run, so it is waited for too.
            await _until(self._is_drained, deadline - time.monotonic())
            await self._runner.interrupt()
            if self._stuck_after is None:
                self._runner.give_up()
            # A result that is not reported means a repeat, so an outage gets the time that is left.
            await _until(
                lambda: not self._unreported(), max(FLUSH_TIMEOUT, deadline - time.monotonic())
            )
        finally:
            self._concurrency = concurrency
        if unreported := self._unreported():
            log.warning("stopped with %d fires unreported: they will run again", unreported)

    def _is_drained(self) -> bool:
        stuck = (
            [] if self._stuck_after is None else self.overdue(time.monotonic() - self._stuck_after)
        )
        return not self._unstarted and len(self.runs) == len(stuck)

    def _unreported(self) -> int:
        return len(self._known) - len(self.runs)

    async def _greet(self, hello: Hello) -> None:
        silent_since = None
        while True:
            try:
                await self._ledger.hello(hello)
            except Unavailable:
                self.reaches_node = False
                silent_since = silent_since or time.monotonic()
                if time.monotonic() - silent_since > 5 and self._bus.is_up:
                    log.warning("no node answers in the namespace `%s`", self._bus.namespace)
                    silent_since += 60
                await asyncio.sleep(0.1)
                continue
            silent_since = None
            self.reaches_node = True
            self.ready.set()
            await asyncio.sleep(HELLO_INTERVAL)

    def _wake(self) -> None:
        self._may_pull.set()
        if self._waiting:
            self._may_start.set()

    async def _pull(self) -> None:
        await self.ready.wait()
        while True:
            self._may_pull.clear()
            room = self._concurrency - len(self._runner.runs) - self._unstarted
            if room > 0:
                await pause(await self._intake.pull(room), self._may_pull)
            else:
                await self._may_pull.wait()

    def _receive(self, delivery: Delivery | None) -> None:
        if delivery is not None:
            known = self._known
            delivery.fires = [fire for fire in delivery.fires if fire.fence not in known]
            known.update([fire.fence for fire in delivery.fires])
            self._unstarted += len(delivery.fires)
            self._waiting.append(delivery)
        self._wake()

    async def _start(self) -> None:
        while True:
            self._may_start.clear()
            room = self._concurrency - len(self._runner.runs)
            if not self._waiting:
                await self._may_start.wait()
            elif room > 0:
                await self._start_some(min(room, self._reporter.batch))
            elif (patience := self._waiting[0].arrived + LONGEST_WAIT - time.monotonic()) > 0:
                await pause(patience, self._may_start)
            else:
                delivery = self._waiting.popleft()
                for fire in delivery.fires:
                    self._reporter.release(claim_of(fire))
                self._unstarted -= len(delivery.fires)
                await self._intake.ack(delivery)

    async def _start_some(self, room: int) -> None:
        parts: list[tuple[Delivery, list[Fire]]] = []
        taken = 0
        while self._waiting and taken < room:
            delivery = self._waiting.popleft()
            fires, delivery.fires = delivery.fires[: room - taken], delivery.fires[room - taken :]
            taken += len(fires)
            parts.append((delivery, [f for f in fires if not f.losses or self._admits(f)]))

        attempts: list[Attempt] = []
        asked = time.monotonic()
        again: set[int] = set()
        if claims := [claim_of(fire) for _, fires in parts for fire in fires]:
            worker_id = self.hello.worker_id
            request = Start(worker_id, self._token, self._lease, claims)
            # An old grant may have run out, if this process was frozen meanwhile.
            fresh_for = max(self._lease / 2, PATIENCE)
            verdicts = await self._ledger.insist("start", request, fresh_for)
            again, stopped = set(verdicts.again), set(verdicts.stop)
            denied = again.union(stopped, verdicts.refused)
            self._known.difference_update(verdicts.refused)
            for delivery, fires in parts:
                for fire in fires:
                    if fire.fence not in denied:
                        attempts.append(Attempt(delivery.task, fire, worker_id, verdicts.now))
                    elif fire.fence in again:
                        delivery.fires.append(fire)
                    elif fire.fence in stopped:
                        self._reporter.release(claim_of(fire))

        for delivery, _ in reversed(parts):
            if not delivery.fires:
                await self._intake.ack(delivery)
            elif again:
                self._waiting.append(delivery)
            else:
                self._waiting.appendleft(delivery)
        self._unstarted -= taken - len(again)
        await self._runner.launch(attempts, asked)
        self._may_pull.set()
        if again and not attempts:
            await asyncio.sleep(BUSY_PAUSE)

    def _admits(self, fire: Fire) -> bool:
        """Hands a suspect back while too many others are here."""
        if self._isolate and (delay := self._suspects.delay_for(fire)):
            self._reporter.release(claim_of(fire), delay)
            return False
        return True


async def _until(done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
