"""A worker process's line to its supervisor, and what they say over it.

The supervisor sends one byte to ask for a drain. Passing its signal on instead would count twice
in a process that had it already, from the terminal or the service manager, and a second signal
exits without draining.
"""

import math
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ...actors.executor.tally import Tally
from ...config.settings import Settings
from ...domain.firing.stops import Overdue
from ...domain.wire import Hello
from ..processes.line import framed, stack_signal, take_line

# The seconds after the drain timeout in which a process may stop its attempts and call its hooks.
LAST_WORDS = 2.0


class Pulse(NamedTuple):
    """Sent several times a second, after the worker's `Settings` have been sent once."""

    hello: Hello
    running: int
    overdue: list[Overdue]
    closed: bool = False  # the worker has drained and called its hooks
    blocked: bool = False  # its event loop does not answer
    reaches_nats: bool = False
    reaches_node: bool = False
    tally: Tally = Tally({}, {})


def silence_limit(settings: Settings) -> float:
    """Seconds after which someone else keeps the leases."""
    return min(settings.worker_lease.total_seconds() / 5, 1.0)


def grace_of(settings: Settings) -> float:
    return math.inf if settings.stuck_grace is None else settings.stuck_grace.total_seconds()


class Parent:
    def __init__(self, line: int, stacks: int, *, alone: bool) -> None:
        """Make this before any thread. A process that is `alone` stands for the whole command."""
        self._line = take_line(line, stacks)
        self._sending = threading.Lock()
        self._alone = alone
        self._drain_timeout = 0.0
        self.shown_pid = os.getppid() if alone else os.getpid()
        # Only the watch takes the signal, so it interrupts no task.
        signal.pthread_sigmask(signal.SIG_BLOCK, [stack_signal()])

    def take_stack_requests(self) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [stack_signal()])

    def listen(self, stop: Callable[[], None]) -> None:
        threading.Thread(
            target=self._listen, args=(stop,), name="tickwheel-parent", daemon=True
        ).start()

    def introduce(self, settings: Settings) -> None:
        self._drain_timeout = settings.drain_timeout.total_seconds()
        self.send(settings)

    def send(self, message: Settings | Pulse) -> None:
        data = framed(message)
        # A supervisor that is frozen must not hold up the worker for long.
        with self._sending, suppress(OSError):
            if isinstance(message, Settings) or _has_room(self._line):
                self._line.sendall(data)

    def _listen(self, stop: Callable[[], None]) -> None:
        with suppress(OSError):
            while self._line.recv(1):
                stop()
        # The supervisor was killed, and nobody else would end this process.
        if not self._alone:
            stop()
            time.sleep(self._drain_timeout + LAST_WORDS)
        os._exit(1)


def _has_room(line: socket.socket) -> bool:
    return bool(select.select([], [line], [], 0)[1])
