"""Calls a worker's functions for the fake, in the test's own thread wherever that can be done."""

import asyncio
import inspect
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from msgspec import Raw

from ...actors.executor.threads import Call, Threads
from ...domain.firing.attempt import Attempt
from ...domain.wire import Outcome
from ..context import Context
from ..functions import TaskFunction
from ..main_loop import in_a_loop
from ..run_logs import watch_logging
from ..runner import Runner
from ..worker import Worker

T = TypeVar("T")


class Host:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._thread = threading.get_ident()
        self._own = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._calls: asyncio.Queue[Callable[[], object]] = asyncio.Queue()
        self._runners: dict[str, Runner] = {}
        self._raised: dict[int, BaseException] = {}  # by fence
        self.started: AsyncExitStack | None = None

    def block(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if in_a_loop():
            with ThreadPoolExecutor(1) as other:
                return other.submit(copy_context().run, _run_apart, work).result()
        if _has_django():
            from asgiref.sync import async_to_sync

            return async_to_sync(work)()
        if threading.get_ident() != self._thread:
            return asyncio.run(work())
        # The loop stands still for each plain function, which so runs here and sees no loop.
        loop = self._loop = self._own.get_loop()
        task = loop.create_task(work())
        task.add_done_callback(lambda _: self._calls.put_nowait(lambda: None))
        while not task.done():
            loop.run_until_complete(self._calls.get())()
        return task.result()

    def close(self) -> None:
        if self._loop and in_a_loop():
            self._loop.close()
        else:
            self._own.close()

    async def start(self) -> None:
        if self.started is None:
            watch_logging()
            for hook in self._worker._hooks.startup:
                await self._call_hook(hook)
            self.started = AsyncExitStack()
            for hook in self._worker._hooks.shutdown:
                self.started.push_async_callback(self._call_hook, hook)

    async def run(self, attempt: Attempt) -> tuple[Outcome, BaseException | None]:
        if attempt.task not in self._runners:
            worker, offer = self._worker, self._worker._offers[attempt.task]
            hooks = replace(worker._hooks, around_async=[self._catch, *worker._hooks.around_async])
            keep_log = worker.keep_log if offer.keep_log is None else offer.keep_log
            runner = _Runner(TaskFunction(offer.function), hooks, Threads("", 0), keep_log=keep_log)
            runner.host, self._runners[attempt.task] = self, runner
        outcome = await asyncio.create_task(self._runners[attempt.task].handle(attempt))
        return outcome, self._raised.pop(attempt.fire.fence, None)

    async def call_plain(self, function: Callable[[], object]) -> object:
        call = Call(function)
        if asyncio.get_running_loop() is self._loop:
            self._calls.put_nowait(partial(_run_and_tell, call))
            await call.ended.wait()
        elif _has_django():
            from asgiref.sync import sync_to_async

            await sync_to_async(call.run)()
        else:
            await asyncio.to_thread(call.run)
        result = call.result()
        return await result if inspect.iscoroutine(result) else result

    async def _call_hook(self, hook: Callable[[], object]) -> None:
        await (hook() if inspect.iscoroutinefunction(hook) else self.call_plain(hook))

    @asynccontextmanager
    async def _catch(self, context: Context) -> AsyncIterator[None]:
        try:
            yield
        except BaseException as error:
            self._raised[context.fence] = error
            raise


class _Runner(Runner):
    host: Host

    async def _call_in_thread(self, payload: Raw, context: Context) -> object:
        return await self.host.call_plain(partial(self.call_plain, payload, context))


def _run_apart(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    if not _has_django():
        return asyncio.run(work())
    from asgiref.sync import sync_to_async

    # asgiref remembers the test's thread only in threads that it has started itself.
    return asyncio.run(sync_to_async(lambda: asyncio.run(work()), thread_sensitive=False)())


def _run_and_tell(call: Call[object]) -> None:
    call.run()
    call.ended.set()


def _has_django() -> bool:
    """Only asgiref can lead Django's async ORM back to the thread that has a test's transaction."""
    return "django.conf" in sys.modules and sys.modules["django.conf"].settings.configured
