"""Runs one task's function for the executor, within the worker's hooks."""

import asyncio
import inspect
import logging
import time
from contextlib import AsyncExitStack, ExitStack
from functools import partial

from msgspec import Raw

from ..actors.executor.threads import Threads
from ..domain.firing.attempt import Attempt
from ..domain.firing.stops import INTERRUPTED
from ..domain.wire import Outcome
from .context import Context
from .functions import TaskFunction
from .hooks import Hooks
from .outcomes import outcome_of_error, outcome_of_result, users_frames
from .run_logs import current_run
from .shutdown import Shutdown
from .steering import InvalidPayload, Retry

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        function: TaskFunction,
        hooks: Hooks,
        threads: Threads,
        shutdown: Shutdown | None = None,
        *,
        keep_log: bool = False,
    ) -> None:
        self._keep_log = keep_log
        self._function = function
        self._hooks = hooks
        self._threads = threads
        self._shutdown = shutdown
        if hooks.around_async or hooks.around_plain:
            self._call = self._call_within_hooks
        else:
            self._call = function.call if function.is_async else self._call_in_thread

    async def handle(self, attempt: Attempt) -> Outcome:
        """Whatever the function raises, even `SystemExit`, ends only this attempt."""
        context = Context(attempt)
        current_run.set((attempt, self._keep_log))  # each attempt has an asyncio task of its own
        try:
            result = await self._call(attempt.fire.payload, context)
        except BaseException as error:
            outcome = outcome_of_error(error)
            if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                context.cancelled = True
                log_stop(attempt, error)
                raise
            if attempt.stopped:
                log_stop(attempt, error)
            elif outcome.snoozed:
                _log(logging.DEBUG, attempt, "will run again", outcome.error)
            elif self._shutdown and await self._shutdown.explains(error):
                _log_raised(
                    logging.WARNING, attempt, "was ended by the worker's signal", outcome, error
                )
                return INTERRUPTED
            else:
                log_failure(attempt, outcome, error)
            return outcome
        outcome = outcome_of_result(result)
        if attempt.stopped:
            log_stop(attempt, None)
        elif outcome.error:
            _log(logging.WARNING, attempt, "lost its result", outcome.error)
        elif log.isEnabledFor(logging.DEBUG):
            _log(logging.DEBUG, attempt, "succeeded")
        return outcome

    async def _call_within_hooks(self, payload: Raw, context: Context) -> object:
        async with AsyncExitStack() as hooks:
            for async_hook in self._hooks.around_async:
                await hooks.enter_async_context(async_hook(context))
            if not self._function.is_async:
                return await self._call_in_thread(payload, context)
            for hook in self._hooks.around_plain:
                hooks.enter_context(hook(context))
            return await self._function.call(payload, context)
        return None  # a hook swallowed the exception

    async def _call_in_thread(self, payload: Raw, context: Context) -> object:
        deadline = time.monotonic() + context._attempt.fire.timeout
        call = self._threads.start(partial(self.call_plain, payload, context))
        # A thread cannot be killed, so the run keeps its slot until the function has returned.
        while not call.ended.is_set():
            try:
                await call.ended.wait()
            except asyncio.CancelledError:
                if self._threads.closed:
                    raise  # the worker has abandoned the run, and the program is exiting
                context.cancelled = True
        if context.cancelled:
            raise asyncio.CancelledError
        if call.ended_at > deadline:
            await asyncio.sleep(1)  # the loop was blocked, and its timeout is about to strike
        result = call.result()
        # A plain decorator hides that the function under it is async.
        return await result if inspect.iscoroutine(result) else result

    def call_plain(self, payload: Raw, context: Context) -> object:
        with ExitStack() as hooks:
            for hook in self._hooks.around_plain:
                hooks.enter_context(hook(context))
            return self._function.call(payload, context)
        return None  # a hook swallowed the exception


def _is_being_cancelled() -> bool:
    """False for a `CancelledError` that leaked from something that the function awaited."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def log_failure(attempt: Attempt, outcome: Outcome, error: BaseException | None) -> None:
    """Error trackers take the errors and leave the warnings."""
    if outcome.final:
        level, what = logging.ERROR, "failed for good"
    elif attempt.fire.last_attempt:
        level, what = logging.ERROR, "failed on its last attempt"
    else:
        level, what = logging.WARNING if isinstance(error, Retry) else logging.ERROR, "failed"
    _log_raised(level, attempt, what, outcome, error)


def log_stop(attempt: Attempt, error: BaseException | None, where: str = "") -> None:
    """The traceback of an async function shows where it was waiting."""
    if error is not None and users_frames(error.__traceback__) is None:
        error = None
    if (stopped := attempt.stopped) is None:
        _log(logging.ERROR, attempt, "was cancelled by other code in its process", error=error)
    else:
        level = logging.ERROR if stopped.error_code == "timeout" else logging.WARNING
        _log(
            level,
            attempt,
            "was stopped",
            f"{stopped.error}. {where}" if where else stopped.error,
            error,
        )


def _log_raised(
    level: int, attempt: Attempt, what: str, outcome: Outcome, error: BaseException | None
) -> None:
    if error is None or (isinstance(error, Retry | InvalidPayload) and error.__cause__ is None):
        _log(level, attempt, what, outcome.error)
    else:
        _log(level, attempt, what, error=error)


def _log(
    level: int,
    attempt: Attempt,
    what: str,
    detail: str | None = None,
    error: BaseException | None = None,
) -> None:
    fire = attempt.fire
    log.log(
        level,
        # Trackers group records that have no traceback by this format, so it names the task.
        f"Task {attempt.task} {what}".replace("%", "%%") + "%s",
        ("\n" if "\n" in detail else ": ") + detail if detail else "",
        exc_info=None if error is None else (type(error), error, users_frames(error.__traceback__)),
        extra={
            "tenant": fire.tenant,
            "job_id": fire.job_id,
            "fire_id": attempt.fire_id,
            "attempt": fire.attempt,
        },
    )
