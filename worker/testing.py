"""Runs a task in a test, with no server."""

import asyncio
import inspect
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec import Raw

from ..domain.firing.attempt import Attempt
from ..domain.jobs.payloads import encode_json
from ..domain.models import Progress
from ..domain.wire import Fire, bounded_message
from .context import Context
from .functions import TaskFunction
from .main_loop import in_a_loop


class _Observed(Context):
    __slots__ = ("on_progress",)
    on_progress: Callable[[Progress], object] | None

    def _show(self, fraction: float | None, message: str | None) -> None:
        if self.on_progress:
            self.on_progress(Progress(fraction, bounded_message(message)))


def run_task(
    function: Callable[..., Any],
    payload: object = None,
    *,
    task: str | None = None,
    tenant: str = "test",
    job_id: str = "00000000-0000-7000-8000-000000000000",
    scheduled_for: datetime | None = None,
    attempt: int = 1,
    is_last_attempt: bool = False,
    fence: int = 1,
    cancelled: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
) -> Any:
    """Calls `function` as a worker would: the payload goes through JSON, the rest into `ctx`.

    Returns what the function returns and raises what it raises; a payload that does not fit
    raises `Fail`. In an async test, await the call if the function is async. No hooks run.
    `on_progress` gets a `Progress` for each call of `ctx.progress`.
    """
    now = datetime.now(UTC)
    due_at = (scheduled_for or now).astimezone(UTC)
    fire = Fire(
        job_id=job_id,
        scheduled_for=due_at,
        fence=fence,
        attempt=attempt,
        losses=0,
        tenant=tenant,
        timeout=3600.0,
        payload=Raw(encode_json(payload)),
        due_at=due_at,
        last_attempt=is_last_attempt,
    )
    context = _Observed(
        Attempt(task or str(getattr(function, "__name__", "task")), fire, "test", now)
    )
    context.cancelled, context.on_progress = cancelled, on_progress
    result = TaskFunction(function).call(fire.payload, context)
    return asyncio.run(result) if inspect.iscoroutine(result) and not in_a_loop() else result
