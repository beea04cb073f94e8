"""Runs a Django Task in a worker's thread, with the signals of the Tasks API."""

import asyncio
import inspect
import json
import traceback
from collections.abc import Coroutine
from typing import Any

from asgiref.sync import async_to_sync
from django.utils import timezone
from msgspec import Raw

from ...worker.context import Context
from ...worker.outcomes import with_code
from ...worker.steering import Fail, Retry, Snooze
from .api import TaskContext, TaskError, TaskResultStatus, signals
from .calls import AnyTask, TaskCall, as_django_time, as_json
from .results import Result, change, new_result

# Seconds between an async Task's looks at `ctx.cancelled`.
_GLANCE = 0.1


def run(sender: type, task: AnyTask, call: TaskCall, ctx: Context) -> Raw:
    """A receiver's exception is logged by Django, and changes nothing of the outcome."""
    result, started = new_result(task, call, ctx.job_id), as_django_time(ctx.started_at)
    change(
        result,
        status=TaskResultStatus.RUNNING,
        started_at=started,
        last_attempted_at=started,
        # Django counts attempts by this list, and a worker is not told who made the earlier ones.
        worker_ids=[""] * (ctx.attempt - 1) + [ctx.worker_id],
    )
    signals.task_started.send_robust(sender, task_result=result)
    try:
        value = as_json(_call(task, result, ctx))
    except Snooze:
        raise
    except BaseException as error:
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        if not isinstance(error, Retry | Fail):
            with_code(error, path)
        if (ctx.is_last_attempt or isinstance(error, Fail)) and not ctx.cancelled:
            text = "".join(traceback.format_exception(error))
            result.errors.append(TaskError(exception_class_path=path, traceback=text))
            change(result, status=TaskResultStatus.FAILED, finished_at=timezone.now())
            signals.task_finished.send_robust(sender, task_result=result)
        raise
    if not ctx.cancelled:
        change(
            result,
            status=TaskResultStatus.SUCCESSFUL,
            finished_at=timezone.now(),
            _return_value=json.loads(bytes(value)),
        )
        signals.task_finished.send_robust(sender, task_result=result)
    return value


def _call(task: AnyTask, result: Result, ctx: Context) -> object:
    args = [TaskContext(task_result=result)] * task.takes_context + result.args
    if inspect.iscoroutinefunction(task.func):
        # As in Django's own backends: its queries then use this thread's connections.
        return async_to_sync(_until_cancelled)(task.func(*args, **result.kwargs), ctx)
    return task.func(*args, **result.kwargs)


async def _until_cancelled(work: Coroutine[Any, Any, object], ctx: Context) -> object:
    async def watch(running: asyncio.Task[Any]) -> None:
        while not ctx.cancelled:  # noqa: ASYNC110 (another thread sets it)
            await asyncio.sleep(_GLANCE)
        running.cancel()

    running = asyncio.current_task()
    assert running is not None
    watcher = asyncio.create_task(watch(running))
    try:
        return await work
    finally:
        watcher.cancel()
