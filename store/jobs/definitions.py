"""A job's definition as columns of `jobs`, and back.

A later release may have written a row. So what is unknown in it is ignored, and a value that cannot
be read gets a stand-in and is reported. Neither is overwritten unless a request replaces it.
"""

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from asyncpg import Record
from msgspec import Raw, json

from ...domain.firing.lanes import lane_key, lane_of
from ...domain.jobs.definition import Definition
from ...domain.jobs.job import StoredJob
from ...domain.jobs.options import OPTIONS
from ...domain.models import After
from ...domain.problems import Invalid, quoted
from ...domain.schedule import Schedule
from ...domain.timing.calendars import calendar_of

# What reading a stored value can raise.
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, Invalid)

# These are stored as a definition has them, and mostly alike in jobs that are made together.
POLICY = (
    *("backoff_initial", "backoff_factor", "backoff_max", "payload_is_body", "signing_secret"),
    *(option.name for option in OPTIONS),
)
_AS_THEY_ARE = ("name", "task", "target", "method", *POLICY)
# Statements name `payload` apart from these, as it is too large to travel in JSON.
COLUMNS = (*_AS_THEY_ARE, "lane", "headers", "schedule", "labels", "after")

policy_of = attrgetter(*POLICY)

_CHOICES = {option.name: option.choices for option in OPTIONS if option.choices}
_JSON = msgspec.json.Decoder(Raw)
_TEXT = msgspec.json.Decoder(str)
_HEADERS = msgspec.json.Decoder(dict[str, str])


def columns_of(tenant: str, job: Definition) -> dict[str, Any]:
    return {name: getattr(job, name) for name in _AS_THEY_ARE} | {
        "lane": lane_key(tenant, job),
        "headers": json_text(job.headers) if job.headers else None,
        "schedule": json_text(job.schedule),
        "labels": label_texts(job.labels) or None,
        "after": json_text(job.after) if job.after else None,
    }


def stored_job(row: Record) -> StoredJob:
    fields = {name: row[name] for name in _AS_THEY_ARE}
    fields["host"] = lane_of(row["lane"]).host or None
    fields["labels"] = labels_of(row["labels"] or ())
    unreadable = {}
    for name, read, stand_in in _READERS_WITH_BODY if fields["payload_is_body"] else _READERS:
        try:
            fields[name] = read(row[name])
        except UNREADABLE as error:
            fields[name], unreadable[name] = stand_in(), str(error)
    for name, choices in _CHOICES.items():
        if fields[name] not in choices:
            unreadable[name] = f"{quoted(fields[name])} is not a known value"
    definition = Definition(**fields)
    if definition.schedule.recurring:
        try:
            calendar_of(definition.schedule, row["anchor"])
        except UNREADABLE as error:
            unreadable["schedule"] = str(error)
    return StoredJob(
        id=row["id"],
        tenant=row["tenant"],
        status=row["status"],
        version=row["version"],
        anchor=row["anchor"],
        definition=definition,
        unreadable=unreadable,
        skipped=row["skipped"],
    )


@lru_cache(maxsize=16384)
def read_schedule(text: str) -> Schedule:
    schedule = json.decode(text, type=Schedule)
    # An empty schedule means "now", which one with only unknown keys does not say.
    if not (schedule.recurring or schedule.run_at or schedule.delay) and json.decode(text):
        raise Invalid(f"nothing in {quoted(text)} is known to say when it fires")
    return schedule


def read_headers(text: str | None) -> dict[str, str]:
    return _HEADERS.decode(text) if text else {}


def _read_after(text: str | None) -> After | None:
    return json.decode(text, type=After) if text else None


def read_payload(payload: bytes) -> bytes:
    """A payload goes into pages and messages as it is, so one that is not JSON would spoil them."""
    _JSON.decode(payload.decode())
    return payload


def read_body(payload: bytes) -> bytes:
    _TEXT.decode(payload)
    return payload


_READERS: tuple[tuple[str, Any, Any], ...] = (
    ("schedule", read_schedule, Schedule),
    ("headers", read_headers, dict),
    ("payload", read_payload, lambda: b"null"),
    ("after", _read_after, lambda: None),
)
_READERS_WITH_BODY = (*_READERS, ("payload", read_body, lambda: b'""'))


def label_texts(labels: dict[str, str]) -> list[str]:
    return [f"{key}:{value}" for key, value in labels.items()]


def labels_of(texts: Sequence[str]) -> dict[str, str]:
    return {key: value for key, _, value in (text.partition(":") for text in texts)}


def json_text(value: object) -> str:
    return json.encode(value).decode()
