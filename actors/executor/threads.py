"""Runs blocking calls for an event loop, in daemon threads.

`ThreadPoolExecutor` joins its threads at exit, so one call that hangs would keep a process alive
for ever after its drain deadline.
"""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Call(Generic[T]):
    """A call in a thread. It cannot be cancelled, so it can be waited for again."""

    _value: T

    def __init__(self, function: Callable[[], T]) -> None:
        self._function = function
        self._context = contextvars.copy_context()
        self._error: BaseException | None = None
        self.ended = asyncio.Event()
        self.ended_at = 0.0  # by the monotonic clock

    def run(self) -> None:
        try:
            self._value = self._context.run(self._function)
        except BaseException as error:
            self._error = error
        self.ended_at = time.monotonic()

    def result(self) -> T:
        """Once it has ended: what the function returned or raised."""
        if self._error is not None:
            raise self._error
        return self._value


class Threads:
    """Starts a thread whenever none is free, up to `most`. Used from one event loop."""

    def __init__(self, name: str, most: int) -> None:
        self._name = name
        self._most = most
        self._calls: SimpleQueue[Call[Any] | None] = SimpleQueue()
        self._started = 0
        self._unfinished = 0
        self.closed = False

    def start(self, function: Callable[[], T]) -> Call[T]:
        """The function sees the caller's context variables, and so its current span."""
        if self._unfinished >= self._started < self._most:
            name, loop = f"{self._name}-{self._started}", asyncio.get_running_loop()
            threading.Thread(target=self._work, args=(loop,), name=name, daemon=True).start()
            self._started += 1
        self._unfinished += 1
        call = Call(function)
        self._calls.put(call)
        return call

    def close(self) -> None:
        """Lets each thread end after its call, and waits for none."""
        self.closed = True
        for _ in range(self._started):
            self._calls.put(None)

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while call := self._calls.get():
            call.run()
            with suppress(RuntimeError):  # the loop closed while the call ran
                loop.call_soon_threadsafe(self._end, call)
            del call  # an idle thread must not keep the last payload and result alive

    def _end(self, call: Call[Any]) -> None:
        self._unfinished -= 1
        call.ended.set()
