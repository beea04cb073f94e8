"""A call of a Django Task as a job's payload, and the Tasks that a payload may name."""

import json
import sys
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeAlias

from django.conf import settings
from django.utils import timezone
from msgspec import Raw, Struct

from .api import InvalidTask, Task, normalize_json

AnyTask: TypeAlias = "Task[..., Any]"

# By their function's path: every Task that this process has made for a Tickwheel backend.
declared: dict[str, AnyTask] = {}


class TaskCall(Struct, rename="camel", kw_only=True):
    task: str
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    backend: str = "default"
    priority: int = 0
    run_after: datetime | None = None
    enqueued_at: datetime | None = None

    def find(self, queue: str) -> AnyTask:
        """Raises `LookupError`. It imports nothing, since whoever has a key writes payloads."""
        module, _, name = self.task.rpartition(".")
        # A Task of another backend comes here by `using(backend=...)`.
        found: Any = declared.get(self.task) or getattr(
            sys.modules.get(module), "__dict__", {}
        ).get(name)
        if not issubclass(type(found), Task):  # `isinstance` would evaluate a lazy object
            raise LookupError(
                f"no Django Task {self.task!r} is known here: declare it in the tasks.py of an"
                ' installed app, or add its module to TICKWHEEL["IMPORTS"]'
            )
        try:
            task: AnyTask = replace(
                found,
                backend=self.backend,
                queue_name=queue,
                priority=self.priority,
                run_after=as_django_time(self.run_after),
            )
        except InvalidTask as error:
            raise LookupError(f"the Django Task {self.task!r} is not valid here: {error}") from None
        return task


def as_json(value: object) -> Raw:
    """By Django's rules. Tickwheel's own encoder takes more types, and writes NaN as null."""
    text = json.dumps(
        normalize_json(value), allow_nan=False, ensure_ascii=False, separators=(",", ":")
    )
    return Raw(text.encode())


def as_django_time(time: datetime | None) -> datetime | None:
    if time is None or settings.USE_TZ or timezone.is_naive(time):
        return time
    return timezone.make_naive(time, timezone.get_default_timezone())
