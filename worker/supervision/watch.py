"""A thread that watches a worker's event loop, which tasks can block.

It keeps the leases while the loop cannot, and logs where an attempt hangs that should have stopped.
It cannot run while a task holds the GIL. Only a supervisor helps then, which hears it fall silent.
"""

import asyncio
import logging
import threading
import time
from contextlib import suppress

from ...actors.executor.executor import Executor
from ...actors.executor.voucher import Voucher
from ...config.settings import Settings
from ...domain.firing.stops import Overdue
from .parent import Parent, Pulse, silence_limit
from .stacks import stack_of

log = logging.getLogger(__name__)

# Seconds that an attempt may take over stopping before it is reported.
PATIENCE = 0.5


class Watch:
    def __init__(self, executor: Executor, settings: Settings, parent: Parent | None) -> None:
        self._executor = executor
        self._settings = settings
        self._parent = parent
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._asked: float | None = None  # since when the loop owes an answer
        self._looked = time.monotonic()
        # By fence: for how long an overdue attempt has had the loop blocked by one that is in time.
        self._hindered: dict[int, float] = {}
        self._reported: set[int] = set()
        self._closed = False

    def start(self) -> None:
        self._tell([])
        threading.Thread(target=self._main, name="tickwheel-watch", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._tell(self._executor.overdue(time.monotonic()))

    def _main(self) -> None:
        if self._parent:
            self._parent.take_stack_requests()
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(self._watch())

    async def _watch(self) -> None:
        limit = silence_limit(self._settings)
        voucher = Voucher(self._settings, self._executor.hello, self._executor.note_sender)
        while not self._closed:
            now = time.monotonic()
            if (asked := self._asked) is None:
                self._asked = now
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._answer)
            blocked = asked is not None and now - asked > limit / 2
            voucher.hello = self._executor.hello
            voucher.set_needed(blocked)
            overdue = self._overdue(now, voucher, blocked)
            self._report([attempt for attempt in overdue if now - attempt.since > PATIENCE])
            self._tell(overdue, blocked=blocked)
            await asyncio.sleep(limit / 4)

    def _answer(self) -> None:
        self._asked = None

    def _overdue(self, now: float, voucher: Voucher, blocked: bool) -> list[Overdue]:
        runs = self._executor.runs
        # A blocked loop hears of no abort.
        aborted = [a for a in voucher.overdue.values() if a.outcome.status == "CANCELLED"]
        found = {a.fence: a for a in (*aborted, *self._executor.overdue(now)) if a.fence in runs}
        lost = 0.0
        if blocked and (current := asyncio.current_task(self._loop)):
            blocking = [fence for fence, run in runs.copy().items() if run.task is current]
            if blocking and blocking[0] not in found:
                # The others cannot stop meanwhile, and this one is merely busy.
                lost = now - self._looked
        self._looked = now
        self._hindered = {fence: self._hindered.get(fence, 0) + lost for fence in found}
        return [a._replace(since=a.since + self._hindered[a.fence]) for a in found.values()]

    def _report(self, overdue: list[Overdue]) -> None:
        for attempt in overdue:
            run = self._executor.runs.get(attempt.fence)
            if run and attempt.fence not in self._reported:
                stack = stack_of(attempt.fence, run.task, self._loop_thread)
                log.warning("%s. It is at:\n%s", attempt, stack, extra={"job_id": attempt.job_id})
        self._reported = {attempt.fence for attempt in overdue}

    def _tell(self, overdue: list[Overdue], *, blocked: bool = False) -> None:
        if self._parent:
            executor = self._executor
            pulse = Pulse(
                executor.hello,
                len(executor.runs),
                overdue,
                self._closed,
                blocked,
                executor.reaches_nats,
                executor.reaches_node,
                executor.tally.copy(),
            )
            self._parent.send(pulse)
