"""Turns a job request into a definition, checking all that needs no database."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from ..models import WEBHOOK
from ..problems import Invalid
from ..requests import BackoffRequest, JobRequest
from ..schedule import Schedule, normalise
from ..timing.durations import format_duration, parse_duration
from .checks import (
    check_headers,
    check_labels,
    check_method,
    check_name,
    check_payload,
    check_target,
    check_task,
    check_text,
    parse_labels,
)
from .definition import Definition
from .options import OPTIONS

__all__ = [
    "TASK_DEFAULTS",
    "WEBHOOK_DEFAULTS",
    "check_labels",
    "check_name",
    "check_target",
    "check_task",
    "check_text",
    "define",
    "parse_labels",
]


def _backoff(backoff: BackoffRequest) -> dict[str, Any]:
    initial = parse_duration(backoff.initial, "backoff.initial")
    longest = parse_duration(backoff.max, "backoff.max")
    if initial > longest:
        raise Invalid(
            f"`backoff.initial` ({format_duration(initial)}) is longer than `backoff.max`"
            f" ({format_duration(longest)}): raise `backoff.max`"
        )
    return {
        "backoff_initial": initial,
        "backoff_factor": float(backoff.factor),
        "backoff_max": longest,
    }


TASK_DEFAULTS = Definition(
    name=None,
    task="",
    target=None,
    host=None,
    method=None,
    headers={},
    payload=b"null",
    schedule=Schedule(),
    labels={},
    **_backoff(BackoffRequest()),
)
WEBHOOK_DEFAULTS = replace(
    TASK_DEFAULTS,
    task=WEBHOOK,
    method="POST",
    **{option.name: option.webhook_default for option in OPTIONS},
)
_OPTIONS = [(option.name, option.field, option.kind.check) for option in OPTIONS]


def define(
    request: JobRequest, base: Definition | None = None, *, patch: bool = False
) -> Definition:
    """The job that `request` asks for. A field that is null takes its default.

    So does one that is not given, unless this is a `patch` of `base`. Either way `base` supplies
    the values of masked headers.
    """
    edited = base if patch else None
    task = _task(request, edited)
    defaults = WEBHOOK_DEFAULTS if task == WEBHOOK else TASK_DEFAULTS
    start = edited or defaults
    given = _webhook(request, start, base) if task == WEBHOOK else _no_webhook(request, task)

    if len(request.payload):
        given["payload"] = check_payload(bytes(request.payload))
    if (schedule := request.schedule) is not UNSET:
        given["schedule"] = defaults.schedule if schedule is None else normalise(schedule)
    if (name := request.name) is not UNSET:
        given["name"] = None if name is None else check_name(name, "name")
    if (labels := request.labels) is not UNSET:
        given["labels"] = check_labels(labels or {})
    if request.backoff is not UNSET:
        given |= _backoff(request.backoff or BackoffRequest())
    for attribute, field, check in _OPTIONS:
        if (value := getattr(request, attribute)) is None:
            given[attribute] = getattr(defaults, attribute)
        elif value is not UNSET:
            given[attribute] = check(value, field) if check else value
    return replace(start, task=task, **given)


def _task(request: JobRequest, edited: Definition | None) -> str:
    if isinstance(request.type, str):
        return check_task(request.type, "type")
    if edited and request.type is UNSET:
        return edited.task
    if isinstance(request.target, str) or (edited and edited.target):
        return WEBHOOK
    raise Invalid("a job needs a `target` (the URL to call) or a `type` (the name of a task)")


def _webhook(request: JobRequest, start: Definition, base: Definition | None) -> dict[str, Any]:
    target = start.target if request.target is UNSET else request.target
    if target is None:
        raise Invalid("a webhook needs a `target`: the URL to call")
    target, host = check_target(target)
    method = start.method if request.method is UNSET else request.method
    given: dict[str, Any] = {
        "target": target,
        "host": host,
        "method": WEBHOOK_DEFAULTS.method if method is None else check_method(method),
    }
    if request.headers is not UNSET:
        given["headers"] = check_headers(request.headers or {}, base.headers if base else {})
    return given


def _no_webhook(request: JobRequest, task: str) -> dict[str, Any]:
    for field in ("target", "method", "headers"):
        if getattr(request, field):
            raise Invalid(
                f"`{field}` is for webhooks, and this job runs the task `{task}`:"
                f" remove it, or set `type` to `{WEBHOOK}`"
            )
    return {"target": None, "host": None, "method": None, "headers": {}}
