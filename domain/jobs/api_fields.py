"""A definition in the API's terms."""

from datetime import timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec import Raw, json

from ..models import MASK, Backoff
from .definition import Definition
from .option_kinds import duration_text
from .options import OPTIONS

_SHOWN = [(option.name, option.kind.shown) for option in OPTIONS]
_policy_of = attrgetter("backoff_initial", "backoff_factor", "backoff_max", *dict(_SHOWN))
_FIELDS = {
    "task": "type",
    "host": "target",
    "backoff_initial": "backoff",
    "backoff_factor": "backoff",
    "backoff_max": "backoff",
    "signing_secret": "signingSecret",
} | {option.name: option.field for option in OPTIONS}


def job_arguments(job: Definition) -> dict[str, Any]:
    """The keyword arguments of `Job` that come from its definition."""
    backoff, options = _shown(*_policy_of(job))
    return {
        "name": job.name,
        "type": job.task,
        "target": job.target,
        "method": job.method,
        "headers": dict.fromkeys(job.headers, MASK),
        "payload": Raw(b"null" if job.payload_is_body else job.payload),
        "body": json.decode(job.payload) if job.payload_is_body else None,
        "signing_secret": job.signing_secret and MASK,
        "schedule": job.schedule,
        "labels": job.labels,
        "after": job.after,
        "backoff": Backoff(*backoff),
        **options,
    }


@lru_cache(maxsize=256)
def _shown(
    initial: timedelta, factor: float, longest: timedelta, *options: object
) -> tuple[tuple[str, float, str], dict[str, Any]]:
    """Most jobs are alike in these."""
    return (duration_text(initial), factor, duration_text(longest)), {
        name: shown(value) if shown and value is not None else value
        for (name, shown), value in zip(_SHOWN, options, strict=True)
    }


def field_name(attribute: str) -> str:
    """The API's name for an attribute of a definition."""
    return _FIELDS.get(attribute, attribute)


def changed_fields(old: Definition, new: Definition) -> set[str]:
    """The API's names of the fields in which they differ."""
    changed = {
        field_name(name)
        for name in Definition.__struct_fields__
        if getattr(old, name) != getattr(new, name)
    }
    if content := changed & {"payload", "payload_is_body"}:
        given = [job for job in (old, new) if job.payload != b"null"]
        return changed - content | {"body" if job.payload_is_body else "payload" for job in given}
    return changed
