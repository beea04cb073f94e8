"""Turns a job request into a definition, checking all that needs no database."""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from ..models import WEBHOOK
from ..problems import Invalid, Mistakes, Problem
from ..requests import BackoffRequest, JobRequest
from ..schedule import Schedule, normalise
from ..timing.durations import format_duration, parse_duration
from .checks import (
    check_body,
    check_headers,
    check_labels,
    check_method,
    check_name,
    check_payload,
    check_signing_secret,
    check_target,
    check_task,
)
from .definition import Definition
from .options import OPTIONS
from .predecessors import check_after

__all__ = [
    "CHECKS",
    "TASK_DEFAULTS",
    "WEBHOOK_DEFAULTS",
    "define",
]


def _backoff(backoff: BackoffRequest) -> dict[str, Any]:
    found = Mistakes()
    initial = found.of(parse_duration, backoff.initial, "backoff.initial")
    longest = found.of(parse_duration, backoff.max, "backoff.max")
    found.refuse()
    if initial and longest is not None and initial > longest:
        raise Invalid(
            f"`backoff.initial` ({format_duration(initial)}) is longer than `backoff.max`"
            f" ({format_duration(longest)}): raise `backoff.max`",
            field="backoff.initial",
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
# For each field that means the same in any job: from a request's value to a definition's.
# A request's mistakes are told in this order.
CHECKS: dict[str, Callable[[Any], Any]] = {
    "schedule": normalise,
    "name": lambda name: check_name(name, "name"),
    "labels": check_labels,
    "backoff": _backoff,
    "after": check_after,
} | {option.name: option.checked for option in OPTIONS}


def define(
    request: JobRequest, base: Definition | None = None, *, patch: bool = False
) -> Definition:
    """The job that `request` asks for. A field that is null takes its default.

    So does one that is not given, unless this is a `patch` of `base`. Either way `base` supplies
    the values of masked headers and of a masked secret.
    """
    edited = base if patch else None
    found = Mistakes()
    task = found.of(_task, request, edited)
    defaults = WEBHOOK_DEFAULTS if task == WEBHOOK else TASK_DEFAULTS
    start = edited or defaults
    if task == WEBHOOK or (task is None and request.target):
        given = _webhook(request, start, base, found)
    else:
        given = _no_webhook(request, task, found) if task else {}

    if start.payload_is_body or isinstance(request.body, str):
        given |= found.of(_content, request, task == WEBHOOK) or {}
    elif len(request.payload):
        given["payload"] = found.of(check_payload, bytes(request.payload))
    for name, check in CHECKS.items():
        if (value := getattr(request, name)) is UNSET:
            continue
        try:
            if name == "backoff":
                given |= check(value or BackoffRequest())
            else:
                given[name] = getattr(defaults, name) if value is None else check(value)
        except Problem as problem:
            found.add(problem)
    # A field that was refused has its old value here, of which the rules below must not complain.
    job = replace(start, task=task, **given)
    if job.limit_key is not None and job.limit_name is None and not found.blame("limitName"):
        detail = "`limitKey` needs a `limitName`: name the limit, or clear the key too"
        found.add(Invalid(detail, field="limitKey"))
    if job.after and job.schedule.recurring and not found.blame("schedule"):
        detail = "a recurring job cannot have `after`: let it run a task that creates the pipeline"
        found.add(Invalid(detail, field="after"))
    found.refuse()
    return job


def _task(request: JobRequest, edited: Definition | None) -> str:
    if isinstance(request.type, str):
        return check_task(request.type, "type")
    if edited and request.type is UNSET:
        return edited.task
    if isinstance(request.target, str) or (edited and edited.target):
        return WEBHOOK
    raise Invalid(
        "a job needs a `target` (the URL to call) or a `type` (the name of a task)", field="type"
    )


def _content(request: JobRequest, keeps_body: bool) -> dict[str, Any]:
    """For a job that has a body or is to get one. Each of `body` and `payload` replaces the other.

    An answer has null for the one that is not in use, so such a null says nothing of the other.
    """
    payload = bytes(request.payload) or b"null"
    if isinstance(request.body, str):
        if payload != b"null":
            raise Invalid("`body` is sent in place of `payload`: give one of them", field="body")
        return {"payload": check_body(request.body), "payload_is_body": True}
    if keeps_body and request.body is UNSET and payload == b"null":
        return {}
    return {"payload": check_payload(payload), "payload_is_body": False}


def _webhook(
    request: JobRequest, start: Definition, base: Definition | None, found: Mistakes
) -> dict[str, Any]:
    given: dict[str, Any] = {}
    target = start.target if request.target is UNSET else request.target
    if target is None:
        found.add(Invalid("a webhook needs a `target`: the URL to call", field="target"))
    elif checked := found.of(check_target, target):
        given["target"], given["host"] = checked
    method = start.method if request.method is UNSET else request.method
    given["method"] = WEBHOOK_DEFAULTS.method if method is None else found.of(check_method, method)
    if request.headers is not UNSET:
        stored = base.headers if base else {}
        given["headers"] = found.of(check_headers, request.headers or {}, stored)
    if (secret := request.signing_secret) is None:
        given["signing_secret"] = None
    elif secret is not UNSET:
        kept = base.signing_secret if base else None
        given["signing_secret"] = found.of(check_signing_secret, secret, kept)
    return given


def _no_webhook(request: JobRequest, task: str, found: Mistakes) -> dict[str, Any]:
    for field, given in (
        ("target", request.target),
        ("method", request.method),
        ("headers", request.headers),
        ("body", isinstance(request.body, str)),
        ("signingSecret", request.signing_secret),
    ):
        if given:
            detail = (
                f"`{field}` is for webhooks, and this job runs the task `{task}`:"
                f" remove it, or set `type` to `{WEBHOOK}`"
            )
            found.add(Invalid(detail, field=field))
    return {"target": None, "host": None, "method": None, "headers": {}, "signing_secret": None}
