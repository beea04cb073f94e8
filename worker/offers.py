"""What `@worker.task` was told about a function."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self, TypedDict, cast

from ..client.applying import request_of
from ..client.arguments import Duration, JobFields, TaskOptions, Time, check_task_options
from ..domain.jobs.validation import define
from ..domain.problems import Invalid, Problem
from .processes.plan import InProcess, in_process


class Recurrence(TypedDict, total=False):
    """A task's own schedule, and the payload of its fires."""

    cron: str | None
    every: Duration | None
    timezone: str | tzinfo | None
    start_at: Time | None
    end_at: Time | None
    jitter: Duration | None
    payload: object


class OfferOptions(TaskOptions, Recurrence, total=False):
    """All that `@worker.task` takes."""

    keep_log: bool | None
    process: bool
    max_memory: int | str | None


@dataclass(frozen=True)
class Offer:
    function: Callable[..., Any]
    defaults: TaskOptions
    recurrence: Recurrence
    keep_log: bool | None
    process: InProcess | None

    @classmethod
    def of(cls, task: str, function: Callable[..., Any], options: OfferOptions) -> Self:
        return cls(
            function,
            _checked(task, _only(options, TaskOptions.__optional_keys__)),
            cast(Recurrence, _only(options, Recurrence.__optional_keys__)),
            options.get("keep_log"),
            in_process(function, options),
        )


def check_options(options: OfferOptions) -> None:
    check_task_options(options, OfferOptions.__optional_keys__)


def _checked(task: str, defaults: dict[str, object]) -> TaskOptions:
    if defaults:
        try:
            # A `limit_key` may get its `limit_name` from each call.
            define(request_of(cast(JobFields, {"type": task, "limit_name": "any", **defaults})))
        except Problem as problem:
            lines = [f"the task `{task}`: {error.detail}" for error in problem.errors]
            raise Invalid("\n".join(lines)) from None
    return cast(TaskOptions, defaults)


def _only(options: OfferOptions, names: frozenset[str]) -> dict[str, object]:
    return {name: value for name, value in options.items() if name in names and value is not None}
