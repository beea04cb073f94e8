"""Keeps several worker processes running.

A child drains when its stdin ends. That one mechanism covers a parent that was told to stop and
one that was killed. Passing the signal on instead would count twice in a child that had it
already, from the terminal or the service manager, and a second signal exits without draining.
"""

import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

log = logging.getLogger(__name__)

POLL = 0.1
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
# A child that lived this long was healthy, and the pauses start over.
HEALTHY_AFTER = 10.0


def run_processes(command: Sequence[str], count: int) -> int:
    """Runs `count` copies of `command` until SIGINT or SIGTERM. Gives the exit status."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    stdin, lifeline = os.pipe()
    children = [_Child(command, stdin) for _ in range(count)]
    try:
        while not signals:
            for child in children:
                child.keep_running()
            time.sleep(POLL)
    finally:
        os.close(lifeline)

    processes = [child.process for child in children if child.process]
    while any(process.poll() is None for process in processes):
        if len(signals) > 1:
            for process in processes:
                process.kill()
                process.wait()
            return 128 + signals[1]
        time.sleep(POLL)
    return int(any(process.returncode for process in processes))


def stop_with_parent(stop: Callable[[], None]) -> None:
    """In a child: calls `stop` once the parent has closed its end of the pipe, or has died."""
    lifeline = os.dup(0)
    # A command that a task starts would otherwise wait on the pipe for input.
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        stop()

    threading.Thread(target=watch, name="tickwheel-parent", daemon=True).start()


class _Child:
    """One place for a process. One that dies is replaced, more slowly if that keeps happening."""

    def __init__(self, command: Sequence[str], stdin: int) -> None:
        self._command = command
        self._stdin = stdin
        self._starts_at = time.monotonic()
        self._pause = FIRST_PAUSE
        self.process: subprocess.Popen[bytes] | None = None

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.process is None:
            if now >= self._starts_at:
                self.process = subprocess.Popen(self._command, stdin=self._stdin)
        elif (status := self.process.poll()) is not None:
            if now - self._starts_at > HEALTHY_AFTER:
                self._pause = FIRST_PAUSE
            how = f"died of signal {-status}" if status < 0 else f"exited with status {status}"
            log.warning(
                "Process %d %s; starting another in %g s", self.process.pid, how, self._pause
            )
            self.process, self._starts_at = None, now + self._pause
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
