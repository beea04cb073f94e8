"""What a hold may name, and which tasks it stops."""

from collections.abc import Iterable

from .jobs.checks import check_task
from .models import Hold

ALL_TASKS = "*"


def check_held_task(text: str, field: str = "task") -> str:
    return ALL_TASKS if text.strip() == ALL_TASKS else check_task(text, field)


def holds_on(task: str, holds: Iterable[Hold]) -> list[Hold]:
    return [hold for hold in holds if hold.task in (ALL_TASKS, task)]
