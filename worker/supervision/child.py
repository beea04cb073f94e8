"""One life of a worker process, as its supervisor sees it."""

import asyncio
import logging
import math
import signal
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Literal

from ...actors.executor.voucher import Voucher
from ...config.settings import Settings
from ...domain.firing.stops import Overdue
from ...domain.problems import Invalid
from ...domain.wire import Hello, Outcome
from ..processes.family import Family, in_tasks
from ..processes.line import messages
from .parent import LAST_WORDS, Pulse, grace_of, silence_limit

log = logging.getLogger(__name__)

POLL = 0.05
# Seconds for recording what a dead process left, when the whole worker is to stop. That is time
# to pass over a frozen node, within the ten seconds that a stop may take beyond its drain.
LAST_REPORT = 6.0

_CUT_OFF = "A task has lost its lease, and still blocks its process"

State = Literal[
    "starting", "ready", "no_nats", "no_node", "blocked", "stuck", "hung", "replacing", "draining"
]


class Child:
    def __init__(
        self, command: Sequence[str], stop: asyncio.Event, loaded: asyncio.Event, *, alone: bool
    ) -> None:
        """One that is `alone` dies with its supervisor. One of several drains."""
        self.ended_by_us = False
        self._stop = stop
        self._loaded = loaded
        self._family = Family(command, tied=alone)
        self._process = self._family.process
        self.pid = self._process.pid
        self._settings: Settings | None = None
        self._voucher: Voucher | None = None
        self.pulse = Pulse(Hello("", [], 0), 0, [])
        self.overdue: list[Overdue] = []
        self._idle_since: float | None = None  # since when it neither works nor is being mended
        self._heard = 0.0
        self._deadline: float | None = None  # of its drain
        self._outcomes: dict[int, Outcome] = {}  # of the attempts that would not stop, by fence
        self._reported: set[int] = set()
        self._cut_off: float | None = None  # since when a task without a lease keeps it silent
        self._killed = self._abandoned = self._closed = False

    @property
    def state(self) -> State:
        pulse, settings, now = self.pulse, self._settings, time.monotonic()
        if self.ended_by_us or self._process.returncode is not None:
            return "replacing"
        if settings is None or self._voucher is None:
            return "starting"
        if self._idle_since and now - self._idle_since > settings.worker_lease.total_seconds():
            return "hung"
        if self._deadline or not pulse.hello.tasks:
            return "draining"
        if pulse.blocked or now - self._heard > silence_limit(settings):
            return "blocked"
        if len(self.overdue) >= pulse.hello.concurrency:
            return "stuck"
        if not pulse.reaches_nats:
            return "no_nats"
        return "ready" if pulse.reaches_node else "no_node"

    @property
    def running(self) -> int:
        """The nodes know better than the last pulse of a process that has fallen silent."""
        if self._voucher and self._voucher.in_time is not None:
            return self._voucher.in_time + len(self._voucher.overdue)
        return self.pulse.running

    def send_signal(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def abandon(self) -> None:
        self._abandoned = True
        self._kill()

    async def run(self) -> int:
        """Until the process has ended and its attempts are recorded. Gives its status."""
        with closing(self._family):
            reader, writer = await asyncio.open_connection(sock=self._family.line)
            listening = asyncio.create_task(self._listen(reader))
            try:
                while (status := self._process.poll()) is None:
                    await self._look(writer)
                    await asyncio.sleep(POLL if self._deadline else 4 * POLL)
                await asyncio.wait([listening], timeout=POLL)
            finally:
                self._process.kill()
                listening.cancel()
                writer.close()
                if self._voucher:
                    self._voucher.set_needed(False)
        # A signal to the whole group ends it in any of several ways while it is still importing.
        if self._stop.is_set() and self._settings is None:
            self.ended_by_us = True
        # A process that ends unasked, with whatever status, has lost its attempts. That is counted
        # when their leases run out.
        drained = self._closed or self._deadline is not None
        if self._voucher and (self._killed or (drained and self.pulse.running)):
            await self._record_the_rest(self._voucher)
        return status

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        async for message in messages(reader):
            if isinstance(message, Settings):
                self._settings = message
                self._loaded.set()
            elif self._settings:
                self.pulse, self._heard = message, time.monotonic()
                self._closed |= message.closed
                self._cut_off = None
                self._voucher = self._voucher or Voucher(self._settings, message.hello)

    async def _look(self, writer: asyncio.StreamWriter) -> None:
        now, settings, voucher = time.monotonic(), self._settings, self._voucher
        if settings is None:
            if self._stop.is_set():  # it is still importing, and has nothing to drain
                self._kill()
            return
        overdue = {attempt.fence: attempt for attempt in self.pulse.overdue}
        silent = now - self._heard > silence_limit(settings)
        if voucher:
            hello = self.pulse.hello
            voucher.hello = Hello(hello.worker_id, [], 0) if self._deadline else hello
            # A process that is stopped is not busy, and loses its leases like a dead one.
            voucher.set_needed(silent and not self._family.is_frozen)
            if voucher.in_time is not None:
                # An attempt of the last pulse may have ended just before the silence.
                overdue = {fence: overdue.get(fence, a) for fence, a in voucher.overdue.items()}
                await self._note_leases(voucher.in_time + len(overdue), now)
            self.overdue = list(overdue.values())
            self._note_progress(settings, voucher, silent, now)
            await self._report(voucher.overdue)
        if self._deadline is None:
            self._consider_a_drain(writer, settings, list(overdue.values()), now)
            return
        if self.pulse.running or silent:
            self._family.note_programs()
        # Without an answer from the process itself, only an attempt in time is worth waiting for.
        hopeless = silent and voucher and voucher.in_time == 0 and self.ended_by_us
        if hopeless or now > self._deadline + (0 if silent else LAST_WORDS):
            log.warning("Killing process %d, which has not ended by itself", self.pid)
            self._kill()

    def _note_progress(
        self, settings: Settings, voucher: Voucher, silent: bool, now: float
    ) -> None:
        if silent:
            # While no node says what it runs, it may be merely busy.
            idle = voucher.in_time == 0 or self._family.is_frozen
        elif self.pulse.blocked:
            idle = self.pulse.running == len(self.overdue)
        else:
            idle = len(self.overdue) >= self.pulse.hello.concurrency
        to_blame = self.overdue or (self._cut_off or math.inf) < math.inf
        if not idle or self._deadline or (to_blame and settings.stuck_grace):
            self._idle_since = None
        elif self._idle_since is None:
            self._idle_since = now

    async def _note_leases(self, count: int, now: float) -> None:
        """Once its leases are lost, no timeout says that a silent process is stuck."""
        if count or self._closed or self._deadline:
            self._cut_off = None
        elif self._cut_off is None:
            self._cut_off = math.inf  # what blocks it may be no task at all
            if (threads := in_tasks(await self._family.threads())) and self._cut_off:
                self._cut_off = now
                log.warning("%s, with these threads:\n%s", _CUT_OFF, threads)

    def _consider_a_drain(
        self, writer: asyncio.StreamWriter, settings: Settings, overdue: list[Overdue], now: float
    ) -> None:
        grace = grace_of(settings)
        stuck = [str(attempt) for attempt in overdue if now - attempt.since >= grace]
        if self._cut_off is not None and now - self._cut_off >= grace:
            stuck.append(_CUT_OFF)
        if not (stuck or self._stop.is_set()):
            return
        if not self._stop.is_set():
            log.error("%s: replacing process %d", stuck[0], self.pid)
            self.ended_by_us = True
        self._outcomes = {attempt.fence: attempt.outcome for attempt in overdue}
        self._deadline = now + settings.drain_timeout.total_seconds()
        self._family.note_programs()
        writer.write(b".")

    async def _report(self, overdue: dict[int, Overdue]) -> None:
        """For a process that holds the GIL, and so cannot say where."""
        if new := [attempt for fence, attempt in overdue.items() if fence not in self._reported]:
            self._reported.update(overdue)
            threads = await self._family.threads()
            for attempt in new[1:]:
                log.warning("%s", attempt)
            shown = in_tasks(threads) or "\n".join(threads).rstrip()
            log.warning("%s. Its process is blocked, with these threads:\n%s", new[0], shown)

    def _kill(self) -> None:
        self._killed = self.ended_by_us = True
        self._process.kill()

    async def _record_the_rest(self, voucher: Voucher) -> None:
        # A program that a task started is part of its attempt.
        self._family.kill_programs()
        outcomes = self._outcomes | {a.fence: a.outcome for a in self.pulse.overdue}
        recording = asyncio.create_task(voucher.end_all(outcomes))
        assert self._settings
        # After a lease's length, the nodes record them as lost.
        deadline = time.monotonic() + self._settings.worker_lease.total_seconds()
        while not recording.done() and not self._abandoned and time.monotonic() < deadline:
            if self._stop.is_set():
                deadline = min(deadline, time.monotonic() + LAST_REPORT)
            await asyncio.wait([recording], timeout=POLL)
        recording.cancel()
        try:
            await recording
        except (asyncio.CancelledError, Invalid):
            log.warning("The attempts of process %d run again once their leases end", self.pid)
