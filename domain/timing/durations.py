"""Reading and writing durations, and the intervals of `every`."""

import math
import re
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from ..problems import Invalid, quoted

Duration: TypeAlias = str | float
"""Text such as `1h30m` or `PT90M`, or a number of seconds."""

_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS = {
    "w": 7 * 86400 * 10**6,
    "d": 86400 * 10**6,
    "h": 3600 * 10**6,
    "m": 60 * 10**6,
    "s": 10**6,
    "ms": 1000,
}
_MONTHS = {"y": 12, "mo": 1}
_MOST_MICROSECONDS = 36525 * _MICROSECONDS["d"]
_MOST_MONTHS = 1200
_LONGEST_TEXT = 100

_SPELLINGS = {
    "y": "y yr yrs year years",
    "mo": "mo month months",
    "w": "w wk week weeks",
    "d": "d day days",
    "h": "h hr hrs hour hours",
    "m": "m min mins minute minutes",
    "s": "s sec secs second seconds",
    "ms": "ms millisecond milliseconds",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+)")
_PARTS = re.compile(rf"(?:{_PART.pattern} *)+")
_ISO = re.compile(
    "p(?=.)(?:(#)y)?(?:(#)m)?(?:(#)w)?(?:(#)d)?(?:t(?=.)(?:(#)h)?(?:(#)m)?(?:(#)s)?)?".replace(
        "#", _NUMBER
    )
)
_ISO_UNITS = ("y", "mo", "w", "d", "h", "m", "s")


class Interval(NamedTuple):
    """The step of `every`. Exactly one part is set; months and days keep the local time of day."""

    months: int = 0
    days: int = 0
    elapsed: timedelta = timedelta()


def parse_duration(value: Duration, field: str) -> timedelta:
    """A fixed length of time, from zero to 100 years. A day is 24 hours."""
    _check_type(value, field)
    return _duration(value, field)


def format_duration(duration: timedelta) -> str:
    return _format(duration, ("d", "h", "m", "s"))


def parse_interval(value: Duration, field: str) -> Interval:
    _check_type(value, field)
    return _interval(value, field)


def format_interval(interval: Interval) -> str:
    if interval.months:
        return f"{interval.months}mo" if interval.months % 12 else f"{interval.months // 12}y"
    if interval.days:
        return f"{interval.days}d" if interval.days % 7 else f"{interval.days // 7}w"
    # Never in days: `24h` and `1d` differ when the clocks change.
    return _format(interval.elapsed, ("h", "m", "s"))


@lru_cache(maxsize=4096)
def _duration(value: Duration, field: str) -> timedelta:
    amounts = _amounts(value, field)
    if any(amounts.get(unit) for unit in _MONTHS):
        raise Invalid(
            f"`{field}` cannot be in months or years, whose length varies: "
            f"write {quoted(value)} in days, such as `30d`",
            field=field,
        )
    return timedelta(microseconds=_microseconds(amounts, field))


@lru_cache(maxsize=4096)
def _interval(value: Duration, field: str) -> Interval:
    amounts = {unit: amount for unit, amount in _amounts(value, field).items() if amount}
    months = sum(amounts.get(unit, 0) * size for unit, size in _MONTHS.items())
    if months:
        if months > _MOST_MONTHS:
            raise _too_long(field)
        if months % 1 or amounts.keys() - _MONTHS.keys():
            raise Invalid(
                f"`{field}` takes whole months without smaller units: "
                f"write {quoted(value)} in months alone, such as `1mo`, or in days, such as `45d`",
                field=field,
            )
        return Interval(months=int(months))
    microseconds = _microseconds(amounts, field)
    if microseconds < _MICROSECONDS["s"]:
        raise Invalid(f"`{field}` must be at least `1s`, not {quoted(value)}", field=field)
    days, rest = divmod(microseconds, _MICROSECONDS["d"])
    if not rest and amounts.keys() <= {"w", "d"}:
        return Interval(days=days)
    return Interval(elapsed=timedelta(milliseconds=-(-microseconds // 1000)))


def _check_type(value: object, field: str) -> None:
    """Comes before the caches, to which `True` is `1` and a list is an error."""
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise _unreadable(value, field)


def _amounts(value: Duration, field: str) -> dict[str, Decimal]:
    """How many of each unit the value names."""
    if not isinstance(value, str):
        if value < 0:
            raise _negative(field)
        if value > _MOST_MICROSECONDS:
            raise _too_long(field)
        if math.isnan(value):
            raise _unreadable(value, field)
        return {"s": Decimal(f"{value:.6f}")}
    if len(value) > _LONGEST_TEXT:
        raise _unreadable(value, field)
    text = " ".join(value.split()).lower()
    if text.startswith("-"):
        raise _negative(field)
    if re.fullmatch(_NUMBER, text):
        return {"s": Decimal(text)}
    if iso := _ISO.fullmatch(text.replace(",", ".")):
        return {unit: Decimal(n) for unit, n in zip(_ISO_UNITS, iso.groups(), strict=True) if n}
    if not _PARTS.fullmatch(text):
        raise _unreadable(value, field)
    # Elsewhere a lone `1M` often means a month, and a wrong guess would fire every minute.
    if re.fullmatch(r"[0-9. ]+M", value.strip()):
        raise Invalid(
            f"`{field}` is ambiguous in {quoted(value)}: `m` is minutes, `mo` is months",
            field=field,
        )
    amounts: dict[str, Decimal] = {}
    for number, word in _PART.findall(text):
        unit = _UNITS.get(word)
        if unit is None or unit in amounts:
            raise _unreadable(value, field)
        amounts[unit] = Decimal(number)
    return amounts


def _microseconds(amounts: dict[str, Decimal], field: str) -> int:
    total = math.ceil(sum(amounts.get(unit, 0) * size for unit, size in _MICROSECONDS.items()))
    if total > _MOST_MICROSECONDS:
        raise _too_long(field)
    return total


def _format(duration: timedelta, units: tuple[str, ...]) -> str:
    rest = duration // _MICROSECOND
    text = ""
    for unit in units:
        amount, rest = divmod(rest, _MICROSECONDS[unit])
        if amount:
            text += f"{amount}{unit}"
    if rest:
        text += f"{rest / 1000:g}ms"
    return text or "0s"


def _unreadable(value: object, field: str) -> Invalid:
    return Invalid(
        f"`{field}` must be a duration such as `90s`, `1h30m`, `2d` or `PT15M`, "
        f"or a number of seconds, not {quoted(value)}",
        field=field,
    )


def _negative(field: str) -> Invalid:
    return Invalid(f"`{field}` cannot be negative", field=field)


def _too_long(field: str) -> Invalid:
    return Invalid(f"`{field}` must be at most 100 years", field=field)
