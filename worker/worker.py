"""The worker: users' functions, offered as tasks to the nodes over NATS."""

import asyncio
import dataclasses
import logging
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack
from datetime import timedelta
from typing import Any, ParamSpec, Self, TypeVar, Unpack, overload

from ..actors.executor.executor import Executor
from ..actors.executor.threads import Threads
from ..actors.executor.tracing import traced
from ..actors.supervisor import supervise
from ..bus.connection import Bus
from ..client.applying import applying
from ..client.async_client import AsyncClient
from ..client.blocking_client import Client
from ..client.enqueuing import Clients
from ..client.outbox.relay import Outboxes, relaying, relays_of
from ..config.dev_connection import running_dev
from ..config.logs import configure_logging
from ..config.settings import Settings, load_settings
from ..config.telemetry import tracing
from ..domain.ids import process_id
from ..domain.jobs.checks import check_task
from ..domain.models import WEBHOOK
from ..domain.problems import Conflict, Invalid
from .context import Context
from .functions import TaskFunction
from .hooks import Hooks, call_hook
from .main_loop import MainLoop
from .offers import Offer, OfferOptions, check_options
from .parent import Parent, grace_of
from .processes import plan
from .run_logs import watch_logging
from .runner import Runner
from .schedules import scheduled_jobs
from .shutdown import Shutdown
from .tasks import Decorator, Task, add_methods
from .watch import Watch

log = logging.getLogger(__name__)

CONCURRENCY = 32
MAX_CONCURRENCY = 100_000

P = ParamSpec("P")
R = TypeVar("R")
Function = TypeVar("Function", bound=Callable[..., Any])
Hook = TypeVar("Hook", bound=Callable[[], Any])
RunHook = TypeVar("RunHook", bound=Callable[[Context], Any])


class Worker:
    """Runs tasks: as a process with `run()`, or within a program with `async with worker:`.

    `concurrency` is how many runs it has at once. Whatever else is not given comes from the
    `TICKWHEEL_*` settings, read when it starts; without a NATS URL it joins the running
    `tickwheel dev`. With `keep_log`, the end of what its tasks log is stored with their runs,
    where any key of the tenant can read it. Its tasks make their jobs with `client`, or else with
    a `Client()`. With that client it applies their schedules as the set `name`, unless `apply` is
    off, and relays what `tx=` has left in each `outbox`.
    """

    def __init__(
        self,
        nats_url: str | None = None,
        concurrency: int = CONCURRENCY,
        *,
        name: str | None = None,
        namespace: str | None = None,
        lease: float | timedelta | str | None = None,
        drain_timeout: float | timedelta | str | None = None,
        keep_log: bool = False,
        client: Client | AsyncClient | None = None,
        apply: bool = True,
        outbox: Outboxes = None,
    ) -> None:
        self.name = name
        self.apply = apply
        self.concurrency = concurrency
        self.keep_log = keep_log
        self._given: dict[str, Any] = {
            "nats_url": nats_url,
            "namespace": namespace,
            "worker_lease": lease,
            "drain_timeout": drain_timeout,
        }
        self._offers: dict[str, Offer] = {}
        self._clients = Clients(client)
        self._outbox = outbox
        self._hooks = Hooks()
        self._main_loop = MainLoop()
        self._parent: Parent | None = None
        self._running: AsyncExitStack | None = None
        # `module:function`, which gives this worker in a child process that cannot just import it.
        self._loader: str | None = None

    @property
    def in_child(self) -> bool:
        """Whether this is a child process for `process=True` tasks, which calls the hooks too."""
        return plan.in_child

    @overload
    def task(
        self, name: Callable[P, Coroutine[Any, Any, R]], /, **options: Unpack[OfferOptions]
    ) -> Task[P, Coroutine[Any, Any, R], R]: ...

    @overload
    def task(self, name: Callable[P, R], /, **options: Unpack[OfferOptions]) -> Task[P, R, R]: ...

    @overload
    def task(self, name: str | None = None, **options: Unpack[OfferOptions]) -> Decorator: ...

    def task(self, name: Any = None, **options: Unpack[OfferOptions]) -> Any:
        """Offers a function as a task, under `name` or its own, and returns that same function.

        It gets the methods `enqueue`, `aenqueue`, `enqueue_many` and `put`, for whose jobs the
        `options` are defaults. `keep_log` takes the place of the worker's for this task. With
        `process`, it runs in a child process, which is killed above `max_memory`.
        """
        check_options(options)
        if callable(name):
            return self._add_task(None, name, options)
        return lambda function: self._add_task(name, function, options)

    def on_startup(self, hook: Hook) -> Hook:
        """Calls `hook()` before the first run. If it raises, the worker does not start."""
        self._hooks.add("on_startup", hook)
        return hook

    def on_shutdown(self, hook: Hook) -> Hook:
        """Calls `hook()` after the last run. The hook that was added last is called first."""
        self._hooks.add("on_shutdown", hook)
        return hook

    def around_run(self, hook: RunHook) -> RunHook:
        """Wraps each run in a generator `hook(ctx)`, as `contextlib.contextmanager` would.

        A plain hook runs where the task does: in its thread, if the task is a plain function.
        """
        self._hooks.add("around_run", hook)
        return hook

    def check(self) -> None:
        """Raises for a mistake in the tasks or the settings, without connecting."""
        self._task_functions()
        scheduled_jobs(self.name, self._offers)
        self._plan()
        Bus(self._settings(), "check")
        relays_of(self._outbox, self._clients.blocking)

    def run(self) -> None:
        """Works until SIGINT, SIGTERM or `stop()`, then drains. A second signal exits at once."""
        if not logging.getLogger().handlers:
            configure_logging(load_settings(**self._given))
        self._main_loop.run(self._work_until)

    def _run_under(self, parent: Parent) -> None:
        """`run()`, in a child of `tickwheel worker`."""
        self._parent = parent
        parent.listen(self.stop)
        self.run()

    def stop(self) -> None:
        """Makes `run()` drain and return. Any thread may call this."""
        self._main_loop.stop()

    async def ready(self) -> None:
        """Waits until a node knows of this worker. Entering `async with` does not wait for that."""
        if self._running is None:
            raise Conflict("the worker has not started: await this within `async with worker:`")
        await self._executor.ready.wait()

    async def __aenter__(self) -> Self:
        if self._running is not None:
            raise Conflict("this worker is already running: make another `Worker` to run two")
        plan.refuse_in_child()
        watch_logging()
        functions, settings, children = self._task_functions(), self._settings(), self._plan()
        relays = relays_of(self._outbox, self._clients.blocking)
        parent, stop = self._parent, asyncio.Event()
        worker_id = process_id(socket.gethostname(), parent.shown_pid if parent else None)
        bus = Bus(settings, worker_id)
        # A supervisor passes no SIGTERM on, so one that arrives here was sent to every process.
        shutdown = Shutdown(stop, lambda: parent is not None and self._main_loop.terminated)
        async with AsyncExitStack() as stack:
            # A supervisor would start a process again that is refused after its introduction.
            if (jobs := scheduled_jobs(self.name, self._offers)) and self.apply:
                await stack.enter_async_context(applying(self._clients.awaited, jobs))
            if parent:
                parent.introduce(settings)
            # The watch ends last, or a supervisor would take slow hooks for a blocked process.
            watching = stack.enter_context(ExitStack())
            traces = ExitStack()
            traces.enter_context(tracing("tickwheel-worker"))
            stack.push_async_callback(asyncio.to_thread, traces.close)  # flushing blocks
            threads = Threads("tickwheel-task", self.concurrency)
            stack.callback(threads.close)
            await stack.enter_async_context(relaying(relays))
            for hook in self._hooks.startup:
                await call_hook(hook)
            for hook in self._hooks.shutdown:
                stack.push_async_callback(call_hook, hook)
            if children:
                # Imported here, so that other workers do not load them.
                from .processes.pool import Pool
                from .processes.runner import ProcessRunner

                pool = Pool(children, settings, self.concurrency)
                stack.push_async_callback(pool.close)
            handlers = {}
            for name, function in functions.items():
                offer = self._offers[name]
                keep_log = self.keep_log if offer.keep_log is None else offer.keep_log
                runner = (
                    ProcessRunner(pool, offer.process.max_memory, shutdown, keep_log=keep_log)
                    if offer.process
                    else Runner(function, self._hooks, threads, shutdown, keep_log=keep_log)
                )
                handlers[name] = traced(runner.handle)
            self._executor = Executor(
                bus,
                handlers,
                worker_id=worker_id,
                concurrency=self.concurrency,
                lease=settings.worker_lease.total_seconds(),
                drain_timeout=settings.drain_timeout.total_seconds(),
                isolate=True,
                stuck_after=grace_of(settings) if parent else None,
            )
            watch = Watch(self._executor, settings, parent)
            watch.start()
            watching.callback(watch.close)
            self._actors = asyncio.create_task(self._supervise(bus, worker_id, stop))
            stack.push_async_callback(lambda: self._actors)
            stack.callback(stop.set)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        """Drains: running attempts may finish, for `drain_timeout` at most."""
        assert self._running is not None
        try:
            await self._running.aclose()
        finally:
            self._running = None

    async def _work_until(self, stop: asyncio.Event) -> None:
        async with self:
            self._actors.add_done_callback(lambda _: stop.set())
            await stop.wait()
            log.info("Stopping once the running attempts have finished")
        log.info("Stopped")

    async def _supervise(self, bus: Bus, worker_id: str, stop: asyncio.Event) -> None:
        announcement = asyncio.create_task(self._announce(worker_id))
        try:
            await supervise([[self._executor], [bus]], stop)
        except Exception as error:
            # A program that embeds the worker would learn of this only when it exits.
            log.error("The worker has stopped: %s", error)
            raise
        finally:
            announcement.cancel()

    async def _announce(self, worker_id: str) -> None:
        await self._executor.ready.wait()
        extra = {"worker_id": worker_id, "concurrency": self.concurrency}
        log.info("Ready for %s", ", ".join(self._offers), extra=extra)

    def _add_task(self, name: str | None, function: Function, options: OfferOptions) -> Function:
        name = check_task(getattr(function, "__name__", "") if name is None else name, "task")
        if name == WEBHOOK:
            raise Invalid("`webhook` is the built-in task: give this one another name")
        if name in self._offers:
            raise Invalid(f"this worker already has a task `{name}`: give this one another name")
        if self._running is not None:
            raise Conflict(f"the worker is already running: add `{name}` before it starts")
        offer = self._offers[name] = Offer.of(function, options)
        add_methods(function, name, offer.defaults, self._clients)
        return function

    def _prepare(self) -> None:
        """Call this before reading the tasks or the name: Django's worker finds them only now."""

    def _task_functions(self) -> dict[str, TaskFunction]:
        self._prepare()
        if not self._offers:
            raise Invalid(
                "the worker has no tasks: decorate a function with `@worker.task`, "
                "and see that its module is imported"
            )
        return {name: TaskFunction(offer.function) for name, offer in self._offers.items()}

    def _plan(self) -> plan.Plan | None:
        tasks = {name: offer.process for name, offer in self._offers.items()}
        return plan.plan_of(tasks, self._hooks, self._loader)

    def _settings(self) -> Settings:
        if not isinstance(self.concurrency, int) or not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise Invalid(f"concurrency: expected a whole number from 1 to {MAX_CONCURRENCY}")
        settings = load_settings(**self._given)
        if settings.nats_url:
            return settings
        if (dev := running_dev()) is None:
            raise Invalid("no NATS server is known: set TICKWHEEL_NATS_URL, or run `tickwheel dev`")
        return dataclasses.replace(settings, nats_url=dev.nats_url)
