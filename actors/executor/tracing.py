"""One trace per fire: a root span for the wait until its first attempt, and a span per attempt.

The root's ids follow from the fire id, so attempts in different processes find it without
talking to each other. Times are on the Postgres clock, like those in history.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from ...config.telemetry import active_spans
from ...domain.firing.attempt import Attempt
from ...domain.ids import trace_id_of
from ...domain.wire import Outcome

Handler = Callable[[Attempt], Awaitable[Outcome]]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def traced(handler: Handler) -> Handler:
    """Call this within `tracing(...)`. While tracing is off it gives the handler itself."""
    if (spans := active_spans()) is None:
        return handler

    async def handle(attempt: Attempt) -> Outcome:
        began = time.monotonic_ns()
        fire, fire_id, start = attempt.fire, attempt.fire_id, _nanoseconds(attempt.started_at)
        root = spans.root(trace_id_of(fire_id), _root_span_id(fire_id))
        attributes: dict[str, str | int] = {
            "tickwheel.task": attempt.task,
            "tickwheel.tenant": fire.tenant,
            "tickwheel.job_id": fire.job_id,
            "tickwheel.fire_id": fire_id,
        }
        if fire.attempt == 1:
            due = min(_nanoseconds(fire.due_at), start)
            spans.record_root(f"fire {attempt.task}", root, fire.created_by, attributes, due, start)
        attributes |= {
            "tickwheel.attempt": fire.attempt,
            "tickwheel.fence": fire.fence,
            "tickwheel.worker_id": attempt.worker_id,
        }
        with spans.child(f"run {attempt.task}", root, fire.created_by, attributes, start) as span:
            outcome = Outcome("FAILED", error="the handler crashed")
            try:
                outcome = await handler(attempt)
            except asyncio.CancelledError:
                outcome = _stopped(time.monotonic_ns() - began, fire.timeout)
                raise
            finally:
                status = "SKIPPED" if outcome.snoozed else outcome.status
                span.set_attribute("tickwheel.status", status)
                if status not in ("SUCCEEDED", "SKIPPED"):
                    span.set_attribute("error.type", outcome.error_code or outcome.status)
                    spans.mark_failed(span, outcome.error or "")
                span.end(start + time.monotonic_ns() - began)
        return outcome

    return handle


def traceparent_of(fire_id: str) -> str:
    """What to pass on from within an attempt. With tracing off: the fire's trace, unsampled."""
    spans = active_spans()
    current = spans.current_traceparent() if spans else None
    return current or f"00-{trace_id_of(fire_id)}-{_root_span_id(fire_id)}-00"


def _stopped(elapsed: int, timeout: float) -> Outcome:
    if elapsed / 1e9 > timeout - 0.01:
        return Outcome("TIMED_OUT", error="the attempt reached its timeout")
    return Outcome("CANCELLED", error="the attempt was stopped")


def _root_span_id(fire_id: str) -> str:
    """Never zero, since it begins with the UUID's variant bits."""
    return fire_id[19:].replace("-", "")


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND * 1000
