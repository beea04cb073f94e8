"""The event loop and the signals of a process that is only a worker."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..domain.problems import Conflict

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

# How long tasks that are left at the end get to react to their cancellation.
LAST_CALL = 1.0


class MainLoop:
    """Unlike `asyncio.run`, it outlives a task's `sys.exit()`, and waits for no task for ever."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop = asyncio.Event()
        self._stop_was_asked = False
        self.terminated = False  # by a SIGTERM to this very process

    def run(self, work_until: Callable[[asyncio.Event], Coroutine[Any, Any, None]]) -> None:
        if in_a_loop():
            raise Conflict("`run()` would block this event loop: use `async with worker:` here")
        loop = self._loop = new_event_loop()
        if self._stop_was_asked:
            self._stop.set()
        try:
            with _on_signals(self._on_signal):
                _complete(loop, loop.create_task(work_until(self._stop)))
        finally:
            if left := asyncio.all_tasks(loop):
                for task in left:
                    task.cancel()
                _complete(loop, loop.create_task(asyncio.wait(left, timeout=LAST_CALL)))
            self._loop, self._stop, self._stop_was_asked = None, asyncio.Event(), False
            loop.close()

    def _on_signal(self, number: int) -> None:
        self.terminated = number == signal.SIGTERM
        self.stop()

    def stop(self) -> None:
        self._stop_was_asked = True
        if (loop := self._loop) is not None:
            with suppress(RuntimeError):  # it has just closed
                loop.call_soon_threadsafe(self._stop.set)


def in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _complete(loop: asyncio.AbstractEventLoop, main: asyncio.Task[Any]) -> None:
    # asyncio throws these out of the loop from any task, such as one that a user's function
    # started. Whoever awaits that task gets the exception too, so the loop can simply go on.
    while not main.done():
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_until_complete(main)
    main.result()


@contextmanager
def _on_signals(stop: Callable[[int], None]) -> Iterator[None]:
    """Not the loop's own handlers: the second signal must work while a task blocks the loop."""
    signalled = False

    def handle(number: int, _: object) -> None:
        nonlocal signalled
        # A child that a task has forked inherits this handler, and has nothing to drain.
        if signalled or os.getpid() != pid:
            os._exit(128 + number)
        signalled = True
        stop(number)

    pid = os.getpid()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
