"""Time zones, and the passage between wall time and instants.

Where this module counts in whole seconds, a `second` is a Unix time, and a wall second is that plus
the zone's offset.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ..problems import Invalid, quoted

_LONGEST_NAME = 64
_SECOND = timedelta(seconds=1)
# `zoneinfo` does not list a zone's clock changes, so they are found by probing its offset. No two
# changes since 1970 lie closer together than one probe.
_PROBE = 4 * 86400
_BLOCK = 90 * _PROBE
# What people mostly mean by an abbreviation. Spelling is no guide: `AEST` is nearest to `EST`.
PLACES = {
    short: place
    for place, shorts in {
        "America/New_York": "et est edt",
        "America/Chicago": "ct cst cdt",
        "America/Denver": "mt mst mdt",
        "America/Los_Angeles": "pt pst pdt",
        "Europe/London": "bst",
        "Europe/Lisbon": "west",
        "Europe/Berlin": "cest mez mesz",
        "Europe/Athens": "eest",
        "Asia/Kolkata": "ist",
        "Asia/Tokyo": "jst",
        "Australia/Perth": "awst",
        "Australia/Adelaide": "acst acdt",
        "Australia/Sydney": "aest aedt",
        "Pacific/Auckland": "nzst nzdt",
    }.items()
    for short in shorts.split()
}


class ClockChange(NamedTuple):
    """From `second` on, the offset is `after`. A larger offset skips wall time."""

    second: int
    before: int
    after: int


def zone(name: str) -> ZoneInfo:
    """The IANA zone of that name, in any letter case."""
    spelling = "_".join(name.strip()[:_LONGEST_NAME].split()).lower()
    key = _keys().get(spelling)
    if key is None:
        raise Invalid(
            f"unknown time zone {quoted(name)}: {_suggestion(spelling)}", field="timezone"
        )
    return _load(key)


def zone_names() -> list[str]:
    return sorted(_keys().values())


def to_instant(wall: datetime, tz: ZoneInfo) -> datetime:
    """When clocks show `wall`: the end of the gap if it is skipped, the first pass if repeated."""
    first = wall.replace(tzinfo=tz, fold=0).astimezone(UTC)
    other = wall.replace(tzinfo=tz, fold=1).astimezone(UTC)
    if first <= other:
        return first
    gap = change_within(tz, int(other.timestamp()), int(first.timestamp()))
    return datetime.fromtimestamp(gap.second, UTC)


def offset_at(tz: ZoneInfo, second: int) -> int:
    return _offset(datetime.fromtimestamp(second, tz))


def latest_wall(tz: ZoneInfo, second: int) -> int:
    """The latest wall second that clocks have shown so far. It stands still in a second pass."""
    local = datetime.fromtimestamp(second, tz)
    if not local.fold:
        return second + _offset(local)
    repeated = _offset(local.replace(fold=0)) - _offset(local)
    change = change_within(tz, second - repeated, second)
    return change.second - 1 + change.before


def clock_changes(tz: ZoneInfo, after: int, until: int) -> list[ClockChange]:
    """The changes with `after < second <= until`, in order."""
    return [
        change
        for block in range(after // _BLOCK, until // _BLOCK + 1)
        for change in _changes_of_block(tz, block)
        if after < change.second <= until
    ]


@lru_cache(maxsize=8192)
def _changes_of_block(tz: ZoneInfo, block: int) -> tuple[ClockChange, ...]:
    seconds = range(block * _BLOCK, (block + 1) * _BLOCK + 1, _PROBE)
    probes = [(second, datetime.fromtimestamp(second, tz).utcoffset()) for second in seconds]
    return tuple(
        change_within(tz, low, high)
        for (low, before), (high, after) in pairwise(probes)
        if before != after
    )


def change_within(tz: ZoneInfo, after: int, until: int) -> ClockChange:
    """There must be exactly one with `after < second <= until`."""
    before = offset_at(tz, after)
    steps = bisect_left(range(after, until + 1), True, key=lambda s: offset_at(tz, s) != before)
    return ClockChange(after + steps, before, offset_at(tz, until))


def _offset(local: datetime) -> int:
    return (local.utcoffset() or timedelta()) // _SECOND


@cache
def _keys() -> dict[str, str]:
    names = files("tzdata").joinpath("zones").read_text(encoding="ascii").split()
    return {name.lower(): name for name in names}


@cache
def _load(key: str) -> ZoneInfo:
    # `ZoneInfo(key)` would prefer the system's data, on which two nodes may disagree.
    with files("tzdata").joinpath(f"zoneinfo/{key}").open("rb") as data:
        return ZoneInfo.from_file(data, key=key)


def _suggestion(spelling: str) -> str:
    if spelling in PLACES:
        return f"an abbreviation is no zone, so name a place, such as `{PLACES[spelling]}`"
    if re.fullmatch(r"(utc|gmt)?_?[+-][0-9:]+", spelling):
        return "an offset is no zone, so use an IANA name such as `Europe/Berlin` or `UTC`"
    keys = _keys()
    cities = {lower.rpartition("/")[2]: key for lower, key in sorted(keys.items(), reverse=True)}
    for typed, known in ((spelling, keys), (spelling.rpartition("/")[2], cities)):
        # An offset such as `GMT+2` is near `Etc/GMT+2`, which lies on the other side of Greenwich.
        if not any(c.isdigit() for c in typed) and (
            near := get_close_matches(typed, known, n=1, cutoff=0.8)
        ):
            return f"did you mean `{known[near[0]]}`?"
    return "use an IANA name such as `Europe/Berlin` or `UTC`"
