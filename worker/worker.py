"""The worker: users' functions, offered as tasks to the nodes over NATS."""

import asyncio
import logging
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, Unpack, overload

from ..client import diversion
from ..client.async_client import AsyncClient
from ..client.blocking_client import Client
from ..client.enqueuing import Clients
from ..config.logs import configure_logging
from ..config.settings import load_settings
from ..domain.jobs.checks import check_task
from ..domain.models import WEBHOOK
from ..domain.problems import Conflict, Invalid
from .context import Context
from .functions import TaskFunction
from .hooks import Hooks
from .main_loop import MainLoop
from .offers import Offer, OfferOptions, check_options
from .processes import plan
from .task_types import AsyncTask, Awaited, Decorator, Task
from .tasks import add_methods

if TYPE_CHECKING:
    from ..client.outbox.relay import Outboxes
    from .serving import Serving
    from .supervision.parent import Parent
else:
    Outboxes = Any  # it names classes of SQLAlchemy, which `get_type_hints` must not need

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

    name: str | None = None
    apply = True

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
        # A subclass may have attributes of these names for ends of its own.
        if name is not None:
            self.name = name
        if not apply:
            self.apply = False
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
        self._serving: Serving | None = None
        # `module:function`, which gives this worker in a child process that cannot just import it.
        self._loader: str | None = None

    @property
    def in_child(self) -> bool:
        """Whether this is a child process for `process=True` tasks, which calls the hooks too."""
        return plan.in_child

    @overload
    def task(  # type: ignore[overload-overlap]
        self, name: Callable[P, Awaited], /, **options: Unpack[OfferOptions]
    ) -> AsyncTask[P, Awaited]: ...

    @overload
    def task(self, name: Callable[P, R], /, **options: Unpack[OfferOptions]) -> Task[P, R]: ...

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
        from .serving import Serving

        Serving(self)

    def run(self) -> None:
        """Works until SIGINT, SIGTERM or `stop()`, then drains. A second signal exits at once."""
        if not logging.getLogger().handlers:
            configure_logging(load_settings(**self._given))
        self._main_loop.run(self._work_until)

    def _run_under(self, parent: "Parent") -> None:
        """`run()`, in a child of `tickwheel worker`."""
        self._parent = parent
        parent.listen(self.stop)
        self.run()

    def stop(self) -> None:
        """Makes `run()` drain and return. Any thread may call this."""
        self._main_loop.stop()

    async def ready(self) -> None:
        """Waits until a node knows of this worker. Entering `async with` does not wait for that."""
        if self._serving is None:
            raise Conflict("the worker has not started: await this within `async with worker:`")
        await self._serving.executor.ready.wait()

    async def __aenter__(self) -> Self:
        if self._serving is not None:
            raise Conflict("this worker is already running: make another `Worker` to run two")
        if diversion.answer:
            raise Conflict("no worker starts within `fake()`: its `run_due()` runs the tasks")
        plan.refuse_in_child()
        from .serving import Serving

        serving = Serving(self, self._parent)
        await serving.start()
        self._serving = serving
        return self

    async def __aexit__(self, *_: object) -> None:
        """Drains: running attempts may finish, for `drain_timeout` at most."""
        assert self._serving is not None
        try:
            await self._serving.drain()
        finally:
            self._serving = None

    async def _work_until(self, stop: asyncio.Event) -> None:
        async with self:
            assert self._serving is not None
            self._serving.actors.add_done_callback(lambda _: stop.set())
            await stop.wait()
            log.info("Stopping once the running attempts have finished")
        log.info("Stopped")

    def _add_task(self, name: str | None, function: Function, options: OfferOptions) -> Function:
        name = check_task(getattr(function, "__name__", "") if name is None else name, "task")
        if name == WEBHOOK:
            raise Invalid("`webhook` is the built-in task: give this one another name")
        if name in self._offers:
            raise Invalid(f"this worker already has a task `{name}`: give this one another name")
        if self._serving is not None:
            raise Conflict(f"the worker is already running: add `{name}` before it starts")
        offer = self._offers[name] = Offer.of(name, function, options)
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
