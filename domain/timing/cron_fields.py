"""The syntax of cron expressions: text in, the values of each field out.

Fields are expanded here, not by croniter, which reads `9-9` as the whole field and steps wrongly
through ranges that wrap.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from ..problems import Invalid, quoted
from .cron_hints import cause_of_refusal

_LONGEST_EXPRESSION = 1000
_ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ITEM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)
_NEAREST_WEEKDAY = re.compile(r"(\d+)W", re.ASCII)
_BEFORE_LAST = re.compile(r"L-(?P<days>\d+)(?P<weekday>W?)", re.ASCII)
_WEEKDAY_OF_MONTH = re.compile(r"(?P<weekday>\w+)(?:L|#(?P<nth>\d+))", re.ASCII)


class CronFields(NamedTuple):
    """What an expression matches. Numbers are sorted.

    `days` and `weekdays` hold terms, any of which may match: a list of numbers, or one of `L`,
    `LW`, `L-3`, `L-3W`, `15W`, `L5` and `1#2`. A field that matches everything has no terms.
    """

    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[str, ...]
    months: tuple[int, ...]
    weekdays: tuple[str, ...]
    either_day: bool
    """Neither day field starts with `*`, so a match of one of them is enough."""
    fixed_time: bool
    """Neither minute nor hour starts with `*`, so a clock change neither drops nor repeats it."""


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    names: str = ""

    @property
    def size(self) -> int:
        return self.high - self.low + 1


_SECOND = _Field("second", 0, 59)
_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day of month", 1, 31)
_MONTH = _Field(
    "month",
    1,
    12,
    "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
)
_WEEKDAY = _Field("weekday", 0, 6, "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY")


def canonical_cron(expression: str) -> str:
    """Single spaces, names in upper case and aliases in lower case."""
    if len(expression) > _LONGEST_EXPRESSION:
        raise Invalid(f"`cron` must be at most {_LONGEST_EXPRESSION} characters long", field="cron")
    text = " ".join(expression.split())
    return text.lower() if text.startswith("@") else text.upper()


@lru_cache(maxsize=1024)
def parse_fields(expression: str) -> CronFields:
    text = canonical_cron(expression)
    try:
        second, minute, hour, day, month, weekday = _six_fields(text)
        day, weekday = ("*" if field == "?" else field for field in (day, weekday))
        return CronFields(
            seconds=_numbers(second.split(","), _SECOND),
            minutes=_numbers(minute.split(","), _MINUTE),
            hours=_numbers(hour.split(","), _HOUR),
            days=_terms(day, _DAY),
            months=_numbers(month.split(","), _MONTH),
            weekdays=_terms(weekday, _WEEKDAY),
            either_day=not day.startswith("*") and not weekday.startswith("*"),
            fixed_time=not minute.startswith("*") and not hour.startswith("*"),
        )
    except Invalid as problem:
        cause = cause_of_refusal(text) or problem.detail
        raise Invalid(f"`cron` {quoted(expression)} is not valid: {cause}", field="cron") from None


def _six_fields(text: str) -> list[str]:
    if text.startswith("@") and text not in _ALIASES:
        raise Invalid(f"the aliases are {', '.join(_ALIASES)}; for an interval use `every`")
    fields = _ALIASES.get(text, text).split()
    if len(fields) not in (5, 6):
        raise Invalid(
            "it needs five fields (minute, hour, day of month, month, weekday), "
            f"or six with seconds first, and has {len(fields)}"
        )
    return fields if len(fields) == 6 else ["0", *fields]


def _terms(text: str, field: _Field) -> tuple[str, ...]:
    special_term = _special_day if field is _DAY else _special_weekday
    items = {item: special_term(item) for item in text.split(",")}
    numbers = _numbers([item for item, term in items.items() if term is None], field)
    if len(numbers) == field.size:
        return ()
    terms = {",".join(map(str, numbers)), *items.values()}
    return tuple(sorted(term for term in terms if term))


def _special_day(item: str) -> str | None:
    if match := _NEAREST_WEEKDAY.fullmatch(item):
        return f"{_number(match[1], _DAY)}W"
    if match := _BEFORE_LAST.fullmatch(item):
        days = int(match["days"])
        if days > 30:
            raise Invalid(f"the number after `L-` must be at most 30 in {quoted(item)}")
        return (f"L-{days}" if days else "L") + match["weekday"]
    return item if item in ("L", "LW") else None


def _special_weekday(item: str) -> str | None:
    match = _WEEKDAY_OF_MONTH.fullmatch(item)
    if match is None:
        return None
    weekday = _number(match["weekday"], _WEEKDAY) % 7
    if match["nth"] is None:
        return f"L{weekday}"
    nth = int(match["nth"])
    if not 1 <= nth <= 5:
        raise Invalid(f"the number after `#` must be 1 to 5 in {quoted(item)}")
    return f"{weekday}#{nth}"


def _numbers(items: list[str], field: _Field) -> tuple[int, ...]:
    return tuple(sorted(set[int]().union(*(_expand(item, field) for item in items))))


@lru_cache(maxsize=4096)
def _expand(item: str, field: _Field) -> tuple[int, ...]:
    match = _ITEM.fullmatch(item)
    if match is None:
        shown = quoted(item) if item else "an empty item"
        raise Invalid(
            f"the {field.name} has {shown}; write `*`, a number, a range (`1-5`), "
            "a step (`*/2`) or a list of these (`1,3`)"
        )
    step = int(match["step"] or 1)
    if step == 0:
        raise Invalid(f"the step in {quoted(item)} must be at least 1")
    if step > field.size:
        raise Invalid(
            f"the step in {quoted(item)} is longer than the {field.name} field, which starts again "
            f"after {field.size}; for such an interval use `every`"
        )
    first = _number(match["first"], field) if match["first"] else field.low
    if match["last"]:
        last = _number(match["last"], field)
    else:
        last = first if match["first"] and not match["step"] else max(first, field.high)
    if last < first:
        last += field.size
    return tuple((n - field.low) % field.size + field.low for n in range(first, last + 1, step))


def _number(word: str, field: _Field) -> int:
    high = 7 if field is _WEEKDAY else field.high  # Sunday is both 0 and 7
    if word.isdigit() and field.low <= int(word) <= high:
        return int(word)
    names = field.names.split()
    for number, name in enumerate(names, field.low):
        if len(word) >= 3 and name.startswith(word):
            return number
    by_name = f" or {names[0][:3]} to {names[-1][:3]}" if names else ""
    raise Invalid(f"the {field.name} must be {field.low} to {high}{by_name}, not {quoted(word)}")
