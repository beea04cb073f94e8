"""Other schedulers' notations, rewritten in ours. What is ours already passes unchanged."""

import re
from functools import lru_cache

from ..problems import Invalid, quoted
from .cron_fields import canonical_cron, parse_fields

_ZONE_PREFIX = re.compile(r"\s*(?:CRON_)?TZ=(?P<zone>\S*)(?P<rest>.*)", re.I | re.S)
_CALL = re.compile(r"(?P<name>cron|rate|at) ?\((?P<inside>.*)\)", re.I)
_EVERY = re.compile(r"@every (?P<duration>.+)", re.I)
_DAYS = re.compile(r"(?P<days>[0-9]{1,9}) ?days?", re.I)
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# Digits after `/` and `#` are a step and a count.
_WEEKDAY_NUMBER = re.compile(r"(?<![/#0-9])[0-9]+")
_STARRED_LIST = re.compile(r"\*/(?P<step>[0-9]+)(?P<rest>,.+)")


def split_zone(text: str) -> tuple[str | None, str]:
    """The zone of a `CRON_TZ=` or `TZ=` prefix, as in robfig/cron and Jenkins, and the rest."""
    prefix = _ZONE_PREFIX.fullmatch(text)
    return (prefix["zone"].strip("\"'"), prefix["rest"]) if prefix else (None, text)


def interval_in(text: str) -> str | None:
    """The `every` of robfig/cron's `@every 5m`, or of AWS's `rate(5 minutes)`."""
    if every := _EVERY.fullmatch(" ".join(text.split())):
        return every["duration"]
    rate = _inside("rate", text)
    if rate is not None and (whole := _DAYS.fullmatch(rate)):
        return f"{int(whole['days']) * 24}h"  # there a day does not follow the clocks
    return rate


def time_in(text: str) -> str | None:
    """The `runAt` of AWS's `at(2027-03-01T09:00:00)`."""
    return _inside("at", text)


@lru_cache(maxsize=8192)
def own_cron(expression: str) -> str:
    """Without AWS's wrapper, Quartz's year, and the overlong step of Debian's idiom."""
    text = canonical_cron(expression)
    try:
        inside = _inside("cron", text)
        fields = text.split() if inside is None else _from_aws(inside.split())
        if len(fields) == 7 and re.fullmatch(r"\*|\*/[0-9]+|[0-9]{4}[-,/0-9]*", fields[6]):
            _check_year(fields.pop())
    except Invalid as problem:
        raise Invalid(
            f"`cron` {quoted(expression)} is not valid: {problem.detail}", field="cron"
        ) from None
    if len(fields) in (5, 6):
        fields[-3], fields[-1] = _short_step(fields[-3], 31), _short_step(fields[-1], 7)
    return " ".join(fields)


def quartz_reading(cron: str) -> str | None:
    """With the weekdays that Quartz would read, if the cron looks like Quartz's and they differ.

    Quartz and AWS need a `?` in one of the day fields, and count Sunday as 1.
    """
    *others, weekday = cron.split()
    if len(others) < 4 or others[-2] != "?":
        return None
    try:
        theirs = " ".join([*others, _named_from_one(weekday)])
        return theirs if parse_fields(theirs) != parse_fields(cron) else None
    except Invalid:
        return None


def _inside(name: str, text: str) -> str | None:
    call = _CALL.fullmatch(" ".join(text.split()))
    return call["inside"].strip() if call and call["name"].lower() == name else None


def _from_aws(fields: list[str]) -> list[str]:
    # Systems Manager allows seconds in front.
    if len(fields) not in (6, 7):
        raise Invalid(
            "AWS's `cron(...)` has six fields (minute, hour, day of month, month, weekday, year), "
            f"and this has {len(fields)}"
        )
    *times, day, month, weekday, year = fields
    _check_year(year)
    if day not in ("*", "?") and weekday not in ("*", "?"):
        raise Invalid("AWS's `cron(...)` takes a day of month or a weekday: make the other `?`")
    return [*times, day, month, "SAT" if weekday == "L" else _named_from_one(weekday)]


def _check_year(year: str) -> None:
    if year not in ("*", "*/1"):
        raise Invalid(
            f"the year must be `*`, not {quoted(year)}: choose years with `startAt` and `endAt`"
        )


def _named_from_one(weekdays: str) -> str:
    def name(number: re.Match[str]) -> str:
        if not 1 <= int(number[0]) <= 7:
            raise Invalid(f"AWS's weekdays are 1 (Sunday) to 7, not {quoted(number[0])}")
        return _WEEKDAYS[int(number[0]) - 1]

    return _WEEKDAY_NUMBER.sub(name, weekdays)


def _short_step(field: str, size: int) -> str:
    """In `*/100,1-7` the step only puts a `*` in front, as one of the field's size does too."""
    starred = _STARRED_LIST.fullmatch(field)
    return f"*/{size}{starred['rest']}" if starred and int(starred["step"]) > size else field
