"""Sets of jobs that are kept in code, and how a definition is known to have been applied before."""

import json
from collections.abc import Collection
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec import structs, to_builtins

from ..problems import Conflict, Invalid, quoted
from ..requests import JobRequest
from ..timing.cron_fields import parse_fields
from .definition import Definition
from .validation import TASK_DEFAULTS, define

SET_LABEL = "tickwheel.set"


class Past(NamedTuple):
    """What has been applied under one name."""

    asked_at: datetime  # for the definition that was applied last
    digests: Collection[bytes]


def in_set(request: JobRequest, set_name: str | None) -> JobRequest:
    if set_name is None:
        return request
    labels = request.labels or {}
    if labels.get(SET_LABEL, set_name) != set_name:
        raise Invalid(
            f"`labels` has `{SET_LABEL}`, which comes from `set`: remove the label",
            field=f"labels.{SET_LABEL}",
        )
    return structs.replace(request, labels=labels | {SET_LABEL: set_name})


def define_member(request: JobRequest, set_name: str) -> Definition:
    job = define(in_set(request, set_name))
    if job.name is None:
        raise Invalid("a job that is applied needs a `name`", field="name")
    if not job.schedule.recurring:
        raise Invalid("the schedule must recur: give it `cron` or `every`", field="schedule")
    return job


def check_owner(stored: Definition, set_name: str) -> None:
    """A job of no set is anybody's to take in."""
    if (owner := stored.labels.get(SET_LABEL, set_name)) != set_name:
        raise Conflict(
            f"the job `{stored.name}` belongs to the set {quoted(owner)}: choose another name,"
            " or move it here with `tickwheel apply --take-over`",
            code="other_set",
            field="name",
        )


def as_stored(wanted: Definition, stored: Definition) -> Definition:
    """With the stored payload, if that differs only in its spaces and the order of its keys."""
    if wanted.payload != stored.payload and _plain(wanted.payload) == _plain(stored.payload):
        return structs.replace(wanted, payload=stored.payload)
    return wanted


def digest_of(job: Definition) -> bytes:
    """The same for equal spellings, and in every release: stored digests cannot be made anew.

    What has its default is left out, so that a new option changes no digest.
    """
    fields: dict[str, Any] = {
        name: value
        for name, value in structs.asdict(job).items()
        if value != getattr(TASK_DEFAULTS, name)
    }
    fields["payload"] = _plain(job.payload)
    fields["schedule"] = to_builtins(job.schedule)
    if job.schedule.cron:
        fields["schedule"]["cron"] = parse_fields(job.schedule.cron)
    text = json.dumps(fields, sort_keys=True, default=_microseconds)
    return sha256(text.encode()).digest()[:16]


def _plain(payload: bytes) -> object:
    return json.loads(payload, parse_int=_digits, parse_float=_digits)


def _digits(number: str) -> str:
    """A float would lose some. The mark is half a surrogate pair, with which no text starts."""
    return f"\udc00{number}"


def _microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)
