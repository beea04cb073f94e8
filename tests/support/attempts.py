"""Attempts as an executor would hand them to a handler."""

from datetime import UTC, datetime, timedelta

from msgspec import Raw

from tickwheel.domain.firing.attempt import Attempt
from tickwheel.domain.wire import Fire

JOB_ID = "01900000-0000-7000-8000-000000000001"
SCHEDULED_FOR = datetime(2027, 3, 1, 9, tzinfo=UTC)


def an_attempt(payload=b"null", *, task="report", **fields):
    now = datetime.now(UTC)
    defaults = {
        "job_id": JOB_ID,
        "scheduled_for": SCHEDULED_FOR,
        "fence": 41,
        "attempt": 1,
        "losses": 0,
        "tenant": "acme",
        "timeout": 30.0,
        "due_at": now - timedelta(seconds=2),
    }
    return Attempt(task, Fire(payload=Raw(payload), **defaults | fields), "worker-1", now)
