"""One life of a worker, from its start to the end of its drain.

A program that only makes jobs never imports this module, and so loads no NATS.
"""

import asyncio
import dataclasses
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack

from ..actors.executor.executor import Executor
from ..actors.executor.threads import Threads
from ..actors.executor.tracing import traced
from ..actors.supervisor import supervise
from ..bus.connection import Bus
from ..client.applying import applying
from ..client.outbox.relay import relaying, relays_of
from ..config.dev_connection import running_dev
from ..config.settings import Settings, load_settings
from ..config.telemetry import tracing
from ..domain.firing.attempt import Attempt
from ..domain.ids import process_id
from ..domain.problems import Invalid
from ..domain.wire import Outcome
from .hooks import call_hook
from .processes.plan import plan_of
from .run_logs import watch_logging
from .runner import Runner
from .schedules import scheduled_jobs
from .shutdown import Shutdown
from .supervision.parent import Parent, grace_of
from .supervision.watch import Watch
from .worker import MAX_CONCURRENCY, Worker, log


class Serving:
    def __init__(self, worker: Worker, parent: Parent | None = None) -> None:
        """Raises for a mistake in the tasks or the settings, and opens no connection."""
        self._worker, self._parent = worker, parent
        self._functions = worker._task_functions()
        self._settings = _settings_of(worker)
        self._scheduled = scheduled_jobs(worker.name, worker._offers)
        in_processes = {name: offer.process for name, offer in worker._offers.items()}
        self._children = plan_of(in_processes, worker._hooks, worker._loader)
        self._relays = relays_of(worker._outbox, worker._clients.blocking)
        self._id = process_id(socket.gethostname(), parent.shown_pid if parent else None)
        self._bus = Bus(self._settings, self._id)
        self._stop = asyncio.Event()

    async def start(self) -> None:
        worker, parent, settings = self._worker, self._parent, self._settings
        watch_logging()
        async with AsyncExitStack() as stack:
            # A supervisor would start a process again that is refused after its introduction.
            if self._scheduled and worker.apply:
                await stack.enter_async_context(applying(worker._clients.awaited, self._scheduled))
            if parent:
                parent.introduce(settings)
            # The watch ends last, or a supervisor would take slow hooks for a blocked process.
            watching = stack.enter_context(ExitStack())
            traces = ExitStack()
            traces.enter_context(tracing("tickwheel-worker"))
            stack.push_async_callback(asyncio.to_thread, traces.close)  # flushing blocks
            threads = Threads("tickwheel-task", worker.concurrency)
            stack.callback(threads.close)
            await stack.enter_async_context(relaying(self._relays))
            for hook in worker._hooks.startup:
                await call_hook(hook)
            for hook in worker._hooks.shutdown:
                stack.push_async_callback(call_hook, hook)
            self.executor = Executor(
                self._bus,
                self._handlers(threads, stack),
                worker_id=self._id,
                concurrency=worker.concurrency,
                lease=settings.worker_lease.total_seconds(),
                drain_timeout=settings.drain_timeout.total_seconds(),
                isolate=True,
                stuck_after=grace_of(settings) if parent else None,
            )
            watch = Watch(self.executor, settings, parent)
            watch.start()
            watching.callback(watch.close)
            self.actors = asyncio.create_task(self._supervise())
            stack.push_async_callback(lambda: self.actors)
            stack.callback(self._stop.set)
            self._started = stack.pop_all()

    async def drain(self) -> None:
        await self._started.aclose()

    def _handlers(
        self, threads: Threads, stack: AsyncExitStack
    ) -> dict[str, Callable[[Attempt], Awaitable[Outcome]]]:
        worker = self._worker
        # A supervisor passes no SIGTERM on, so one that arrives here was sent to every process.
        shutdown = Shutdown(self._stop, lambda: bool(self._parent) and worker._main_loop.terminated)
        if self._children:
            # Imported here, so that other workers do not load them.
            from .processes.pool import Pool
            from .processes.runner import ProcessRunner

            pool = Pool(self._children, self._settings, worker.concurrency)
            stack.push_async_callback(pool.close)
        handlers = {}
        for name, function in self._functions.items():
            offer = worker._offers[name]
            keep_log = worker.keep_log if offer.keep_log is None else offer.keep_log
            runner = (
                ProcessRunner(pool, offer.process.max_memory, shutdown, keep_log=keep_log)
                if offer.process
                else Runner(function, worker._hooks, threads, shutdown, keep_log=keep_log)
            )
            handlers[name] = traced(runner.handle)
        return handlers

    async def _supervise(self) -> None:
        announcement = asyncio.create_task(self._announce())
        try:
            await supervise([[self.executor], [self._bus]], self._stop)
        except Exception as error:
            # A program that embeds the worker would learn of this only when it exits.
            log.error("The worker has stopped: %s", error)
            raise
        finally:
            announcement.cancel()

    async def _announce(self) -> None:
        await self.executor.ready.wait()
        extra = {"worker_id": self._id, "concurrency": self._worker.concurrency}
        log.info("Ready for %s", ", ".join(self._functions), extra=extra)


def _settings_of(worker: Worker) -> Settings:
    if not isinstance(worker.concurrency, int) or not 1 <= worker.concurrency <= MAX_CONCURRENCY:
        raise Invalid(f"concurrency: expected a whole number from 1 to {MAX_CONCURRENCY}")
    settings = load_settings(**worker._given)
    if settings.nats_url:
        return settings
    if (dev := running_dev()) is None:
        raise Invalid("no NATS server is known: set TICKWHEEL_NATS_URL, or run `tickwheel dev`")
    return dataclasses.replace(settings, nats_url=dev.nats_url)
