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

from ..actors.supervisor import pause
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
        self._children: set[Child] = set()
        self._stop = asyncio.Event()
        self._loaded = asyncio.Event()
        self._second_signal = 0

    async def run(self) -> int:
        """Until SIGINT or SIGTERM. Gives the exit status."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._on_stop, number)
        # A user's module may handle these, and whoever sends them knows only this process.
        for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            if self._count == 1 and signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, self._pass_on, number)
        places = [asyncio.create_task(self._keep_running())]
        # A mistake in the module or the settings is told once, by the first child.
        loaded = asyncio.create_task(self._loaded.wait())
        await asyncio.wait([*places, loaded], return_when=asyncio.FIRST_COMPLETED)
        if loaded.done():
            places += [asyncio.create_task(self._keep_running()) for _ in range(self._count - 1)]
        status = max(await asyncio.gather(*places))
        return 128 + self._second_signal if self._second_signal else status

    def _on_stop(self, number: int) -> None:
        if self._stop.is_set():
            self._second_signal = number
            for child in self._children:
                child.abandon()
        self._stop.set()

    def _pass_on(self, number: signal.Signals) -> None:
        for child in self._children:
            child.send_signal(number)

    async def _keep_running(self) -> int:
        """One place for a process. With several, one that dies is replaced, ever more slowly."""
        wait = FIRST_PAUSE
        while not self._stop.is_set():
            began, child = time.monotonic(), Child(self._command, self._stop, self._loaded)
            self._children.add(child)
            status = await child.run()
            self._children.remove(child)
            if child.ended_by_us:
                continue
            how = f"died of signal {-status}" if status < 0 else f"exited with status {status}"
            if self._count == 1 or self._stop.is_set() or not self._loaded.is_set():
                if status < 0:
                    log.error("Process %d %s", child.pid, how)
                return 128 - status if status < 0 else status
            if time.monotonic() - began > HEALTHY_AFTER:
                wait = FIRST_PAUSE
            log.warning("Process %d %s; starting another in %g s", child.pid, how, wait)
            await pause(wait, self._stop)
            wait = min(2 * wait, LONGEST_PAUSE)
        return 0
