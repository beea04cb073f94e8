"""A child in a worker's pool, from within: it runs one attempt at a time, as the worker would."""

import asyncio
import faulthandler
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from ...actors.executor.threads import Threads
from ...config.logs import configure_logging
from ...config.telemetry import active_spans, tracing
from ...domain.firing.attempt import Attempt
from ...domain.firing.notes import Notes
from ...domain.firing.stops import CANCELLED_UNASKED
from ...domain.problems import Problem
from ...domain.wire import Fire, Outcome, bounded, bounded_message
from ..functions import TaskFunction
from ..hooks import call_hook
from ..main_loop import MainLoop
from ..outcomes import outcome_of_error
from ..runner import Runner
from ..shutdown import Shutdown
from . import plan
from .line import blocking_messages, framed, stack_signal, take_line
from .messages import Done, Quit, Ready, Setup, Start, Stop, Unable, write_progress
from .records import Forwarder, set_levels

log = logging.getLogger(__name__)

# A kill loses the spans that wait for their batch, and the SDK lets them wait for five seconds.
_SPAN_DELAY_MS = "200"


class Host:
    def __init__(self, line: int, stacks: int, progress: int) -> None:
        self._line = take_line(line, stacks)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [stack_signal()])  # the mask is inherited
        faulthandler.enable(stacks)
        os.set_inheritable(progress, False)
        self._progress = progress
        self._sending = threading.RLock()  # a finalizer may log while its thread is sending
        self._main_loop = MainLoop()
        self._runners: dict[str, Runner] = {}
        self._current: tuple[Attempt, asyncio.Task[Outcome]] | None = None
        self._loops: SimpleQueue[asyncio.AbstractEventLoop] = SimpleQueue()
        self._quit = asyncio.Event()
        self._is_ready = False

    def run(self) -> None:
        plan.in_child = True
        messages = blocking_messages(self._line)
        if (setup := next(messages, None)) is None:
            return
        threading.Thread(
            target=self._listen, args=(messages,), name="tickwheel-worker", daemon=True
        ).start()
        sys.path[:], sys.argv[:] = setup.path, setup.arguments
        os.environ.setdefault("OTEL_BSP_SCHEDULE_DELAY", _SPAN_DELAY_MS)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        set_levels(setup.levels)
        forwarder = Forwarder(self._send)
        try:
            functions, self._hooks = setup.plan.load()
            self._functions = {name: TaskFunction(each) for name, each in functions.items()}
            if not logging.root.handlers:
                configure_logging(setup.settings)
            self._main_loop.run(partial(self._serve, setup, forwarder))
        except BaseException as error:
            if self._is_ready:
                log.exception("A child process failed as it shut down")
            else:
                reason = error if isinstance(error, Problem) else outcome_of_error(error).error
                self._send(Unable(str(reason)))

    async def _serve(self, setup: Setup, forwarder: Forwarder, signalled: asyncio.Event) -> None:
        """A signal ends nothing here: the worker has had it too, and decides."""
        async with AsyncExitStack() as stack:
            stack.enter_context(tracing("tickwheel-worker"))
            threads = Threads("tickwheel-task", 1)
            stack.callback(threads.close)
            for hook in self._hooks.startup:
                await call_hook(hook)
            for hook in self._hooks.shutdown:
                stack.push_async_callback(call_hook, hook)
            active_spans()  # so that a provider of the program's own is flushed at the end
            set_levels(setup.levels)
            forwarder.note_handlers()
            self._signalled = signalled
            shutdown = Shutdown(signalled, lambda: self._main_loop.terminated)
            for name, function in self._functions.items():
                self._runners[name] = Runner(function, self._hooks, threads, shutdown)
            self._loops.put(asyncio.get_running_loop())
            self._is_ready = True
            self._send(Ready())
            await self._quit.wait()

    def _listen(self, messages: Iterator[Any]) -> None:
        loop = None
        for message in messages:
            loop = loop or self._loops.get()
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._obey, message)
        os.killpg(0, signal.SIGKILL)  # the worker is dead

    def _obey(self, message: Start | Stop | Quit) -> None:
        if isinstance(message, Start):
            # A signal explains only the end of programs that were running when it came.
            self._signalled.clear()
            self._main_loop.terminated = False
            task = asyncio.create_task(self._attempt(*message))
            task.add_done_callback(self._report)
            self._current = message.attempt, task
        elif isinstance(message, Quit):
            self._quit.set()
        elif self._current:
            attempt, task = self._current
            attempt.stopped = message.outcome
            task.cancel()

    async def _attempt(self, attempt: Attempt, traceparent: str | None) -> Outcome:
        attempt.notes = _SharedNotes(attempt.fire, self._progress)
        if traceparent:
            _continue_trace(traceparent)
        try:
            return await self._runners[attempt.task].handle(attempt)
        except Exception as error:
            log.exception("the handler of %s failed", attempt.task)
            return Outcome("FAILED", error=repr(error), error_code="internal_error")

    def _report(self, task: asyncio.Task[Outcome]) -> None:
        self._current = None
        outcome = CANCELLED_UNASKED if task.cancelled() else bounded(task.result())
        self._send(Done(outcome, _may_have_programs()))

    def _send(self, message: object) -> None:
        data = framed(message)
        with self._sending, suppress(OSError):
            self._line.sendall(data)


class _SharedNotes(Notes):
    def __init__(self, fire: Fire, file: int) -> None:
        super().__init__(fire)
        self._file = file

    def set_progress(self, fraction: float | None, message: str | None) -> None:
        write_progress(self._file, self._fire.fence, fraction, bounded_message(message))


def _may_have_programs() -> bool:
    """A no spares the worker a look through the whole process table."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def _continue_trace(traceparent: str) -> None:
    """For the rest of this asyncio task. OpenTelemetry is imported only while tracing is on."""
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))
