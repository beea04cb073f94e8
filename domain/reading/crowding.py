"""Refuses a body with more values than any request has, before each of them becomes an object.

Commas bound the number of values. Those in a `payload` or a `body` do not count: they stay text.
"""

from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from ..problems import Invalid, TooLarge
from ..requests import MAX_BATCH

MAX_VALUES = 200_000


class _Outline(Struct):
    """msgspec passes over the other fields without keeping anything."""

    payload: Raw = Raw()
    parameters: Raw = Raw()
    body: Raw = Raw()
    jobs: Raw = Raw()


# Likewise for the items of a list after these.
_FirstJobs = msgspec.defstruct(
    "_FirstJobs", [(f"job{n}", Raw, Raw()) for n in range(MAX_BATCH + 1)], array_like=True
)


def check_crowding(text: bytes) -> None:
    """May raise msgspec's errors for what is not JSON."""
    if len(text) <= MAX_VALUES or (commas := text.count(b",")) <= MAX_VALUES:
        return
    whole = _outline(text)
    for job in (whole, *map(_outline, _first_jobs(whole.jobs))):
        commas -= sum(bytes(text).count(b",") for text in (job.payload, job.parameters, job.body))
    if commas > MAX_VALUES:
        raise TooLarge(
            f"the body has over {MAX_VALUES:,} values outside `payload`:"
            " send shorter lists and objects"
        )


def _outline(text: bytes | Raw) -> _Outline:
    with suppress(msgspec.ValidationError):
        return msgspec.json.decode(text, type=_Outline)
    return _Outline()


def _first_jobs(jobs: Raw) -> list[Raw]:
    if bytes(memoryview(jobs)[:1]) != b"[":
        return []
    first = msgspec.structs.astuple(msgspec.json.decode(jobs, type=_FirstJobs))
    if len(first[-1]):
        detail = f"`jobs` has over {MAX_BATCH:,} items: send at most {MAX_BATCH:,}"
        raise Invalid(detail, field="jobs")
    return [job for job in first if len(job)]
