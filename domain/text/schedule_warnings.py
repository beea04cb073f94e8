"""What is valid in a schedule, but rarely what its writer meant."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ..problems import quoted
from ..requests import JobRequest
from ..schedule import Schedule, in_own_notation
from ..timing.cron_fields import parse_fields
from ..timing.dialects import quartz_reading
from ..timing.zones import PLACES, zone
from .cron_words import weekdays_in_words


def request_warnings(request: JobRequest) -> list[str]:
    """Those of the schedule that a valid request gives, if it gives one."""
    return schedule_warnings(request.schedule) if isinstance(request.schedule, Schedule) else []


def schedule_warnings(schedule: Schedule) -> list[str]:
    """Takes a valid schedule, as it was written: the canonical form may have lost its zone."""
    if schedule.cron is None and schedule.timezone is None:
        return []
    return list(_warnings(schedule))


@lru_cache(maxsize=4096)
def _warnings(schedule: Schedule) -> tuple[str, ...]:
    own = in_own_notation(schedule)
    return (
        *(_of_cron(own.cron) if own.cron else ()),
        *(_of_zone(zone(own.timezone).key) if own.timezone else ()),
    )


def _of_cron(cron: str) -> Iterator[str]:
    if theirs := quartz_reading(cron):
        yield (
            f"`cron` {quoted(cron)} fires {weekdays_in_words(cron)}, since Sunday is 0 here. "
            f"Quartz and AWS count from 1, and fire {weekdays_in_words(theirs)}: "
            f"for that write {quoted(theirs)}. Weekdays' names mean the same everywhere"
        )
    fields = parse_fields(cron)
    if not (fields.days and fields.weekdays):
        return
    day = cron.split()[-3]
    week = re.fullmatch(r"([0-9]+)-([0-9]+)", day)
    if fields.either_day and week and int(week[2]) - int(week[1]) == 6:
        yield (
            f"`cron` {quoted(cron)} fires on each of the days {day}, and also "
            f"{weekdays_in_words(cron)}, since one of the two fields is enough: "
            "a month's first Monday is `MON#1`, with `*` as the day of month"
        )
    elif day.startswith("*/31,") and not re.search(r",0?1\b", day):
        yield (
            f"`cron` {quoted(cron)} matches the 1st too, where its step starts: "
            "a month's second Monday is `MON#2`, with `*` as the day of month"
        )


def _of_zone(key: str) -> Iterator[str]:
    if key in ("EST", "MST"):
        yield (
            f"the time zone `{key}` has no daylight saving time, so in summer it is an hour "
            f"behind `{PLACES[key.lower()]}`: name a place to follow its clocks"
        )
    elif offset := re.fullmatch(r"Etc/GMT([+-])([1-9][0-9]?)", key):
        side, sign = ("behind", "-") if offset[1] == "+" else ("ahead of", "+")
        yield (
            f"the time zone `{key}` is UTC{sign}{offset[2]}, {side} UTC, since these names have "
            "the opposite sign, and it has no daylight saving time: name a place, such as "
            "`Europe/Berlin`, to follow its clocks"
        )
