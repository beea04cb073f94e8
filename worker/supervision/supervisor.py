"""The process of `tickwheel worker` itself. It runs no user's code, so nothing can block it.

Tasks run in its children. It keeps the leases of one that has fallen silent, replaces one with an
attempt that will not stop, and ends them all within the drain timeout. What a child leaves is
recorded only once that child is dead, so no retry runs beside the attempt that it repeats.
"""

import asyncio
import logging
import signal
import time
from collections.abc import Sequence

from ...actors.executor.tally import Tally, total
from ...actors.supervisor import pause
from ..processes.family import ending_of
from .child import Child

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
# A child that lived this long was healthy, and the pauses start over.
HEALTHY_AFTER = 10.0


class Supervisor:
    def __init__(self, command: Sequence[str], count: int) -> None:
        self._command = command
        self._count = count
        self.places: list[Child | None] = [None] * count
        self.past = Tally({}, {})  # of the children that are gone
        self.replaced = {"stuck": 0, "died": 0}
        self._stop = asyncio.Event()
        self._loaded = asyncio.Event()
        self._second_signal = 0

    @property
    def is_stopping(self) -> bool:
        return self._stop.is_set()

    async def run(self) -> int:
        """Until SIGINT or SIGTERM. Gives the exit status."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._on_stop, number)
        # A user's module may handle these, and whoever sends them knows only this process.
        for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            if self._count == 1 and signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, self._pass_on, number)
        places = [asyncio.create_task(self._keep_running(0))]
        # A mistake in the module or the settings is told once, by the first child.
        loaded = asyncio.create_task(self._loaded.wait())
        await asyncio.wait([*places, loaded], return_when=asyncio.FIRST_COMPLETED)
        if loaded.done():
            places += [asyncio.create_task(self._keep_running(n)) for n in range(1, self._count)]
        status = max(await asyncio.gather(*places))
        return 128 + self._second_signal if self._second_signal else status

    def _on_stop(self, number: int) -> None:
        if self._stop.is_set():
            self._second_signal = number
            for child in filter(None, self.places):
                child.abandon()
        self._stop.set()

    def _pass_on(self, number: signal.Signals) -> None:
        for child in filter(None, self.places):
            child.send_signal(number)

    async def _keep_running(self, place: int) -> int:
        """One place for a process. With several, one that dies is replaced, ever more slowly."""
        wait = FIRST_PAUSE
        while not self._stop.is_set():
            began = time.monotonic()
            child = Child(self._command, self._stop, self._loaded, alone=self._count == 1)
            self.places[place] = child
            status = await child.run()
            self.places[place], self.past = None, total([self.past, child.pulse.tally])
            if child.ended_by_us:
                self.replaced["stuck"] += not self.is_stopping
                continue
            how = ending_of(status)
            if self._count == 1 or self._stop.is_set() or not self._loaded.is_set():
                if status < 0:
                    log.error("Process %d %s", child.pid, how)
                return 128 - status if status < 0 else status
            if time.monotonic() - began > HEALTHY_AFTER:
                wait = FIRST_PAUSE
            self.replaced["died"] += 1
            log.warning("Process %d %s; starting another in %g s", child.pid, how, wait)
            await pause(wait, self._stop)
            wait = min(2 * wait, LONGEST_PAUSE)
        return 0
