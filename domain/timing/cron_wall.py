"""Which wall times a cron expression matches, on a clock that never changes.

croniter picks the days that `W`, `#` and a weekday's `L` mean. Its answer depends only on the term
and on the month's length and first weekday, so it is asked once for each of those 28 shapes. Times
of day are positions in the sorted fields, which lets whole days be counted without visiting them.
"""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import TypeAlias

from croniter import croniter

from .cron_fields import CronFields

_Shape: TypeAlias = tuple[int, int]
"""A month's first weekday and its length."""

_DAY = 86400
_EPOCH = date(1970, 1, 1).toordinal()
# In 28 years every month takes every shape that it can have.
_CYCLE = [(year, month) for year in range(2001, 2029) for month in range(1, 13)]
_MONTH_OF_SHAPE = {monthrange(year, month): (year, month) for year, month in _CYCLE}


class WallCron:
    """Takes and gives wall seconds: seconds since 1970-01-01 00:00 on the wall clock."""

    def __init__(self, fields: CronFields) -> None:
        self.fields = fields
        self._per_minute = len(fields.seconds)
        self._per_hour = len(fields.minutes) * self._per_minute
        self._per_day = len(fields.hours) * self._per_hour

    def ever_matches(self) -> bool:
        return any(self._days(year, month) for year, month in _CYCLE if month in self.fields.months)

    def first_from(self, wall: int) -> int:
        """The first match at or after `wall`. The expression must be one that ever matches."""
        today, second = divmod(wall, _DAY)
        passed = self._matches_before(second)
        day = _first_day_from(self, today + (passed == self._per_day))
        return day * _DAY + self._time_of_day(passed if day == today else 0)

    def count(self, low: int, high: int) -> int:
        """How many matches have `low <= wall < high`."""
        first_day, first_second = divmod(low, _DAY)
        last_day, last_second = divmod(high, _DAY)
        total = 0
        for before_month, days in self.months_from(first_day):
            if before_month >= last_day:
                break
            first, last = first_day - before_month, last_day - before_month
            total += (bisect_left(days, last) - bisect_left(days, first)) * self._per_day
            if first in days:
                total -= self._matches_before(first_second)
            if last in days:
                total += self._matches_before(last_second)
        return total

    def months_from(self, day: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """For each listed month from that of `day` on: the day before it, and its matching days."""
        start = date.fromordinal(day + _EPOCH)
        year, months = start.year, self.fields.months
        left = months[bisect_left(months, start.month) :]
        while True:
            for month in left:
                yield date(year, month, 1).toordinal() - _EPOCH - 1, self._days(year, month)
            year, left = year + 1, months

    def _days(self, year: int, month: int) -> tuple[int, ...]:
        fields = self.fields
        return _days_of(fields.days, fields.weekdays, fields.either_day, monthrange(year, month))

    def _matches_before(self, second_of_day: int) -> int:
        hour, rest = divmod(second_of_day, 3600)
        minute, second = divmod(rest, 60)
        fields = self.fields
        matches = bisect_left(fields.hours, hour) * self._per_hour
        if hour in fields.hours:
            matches += bisect_left(fields.minutes, minute) * self._per_minute
            if minute in fields.minutes:
                matches += bisect_left(fields.seconds, second)
        return matches

    def _time_of_day(self, position: int) -> int:
        hour, rest = divmod(position, self._per_hour)
        minute, second = divmod(rest, self._per_minute)
        fields = self.fields
        return fields.hours[hour] * 3600 + fields.minutes[minute] * 60 + fields.seconds[second]


@lru_cache(maxsize=16384)
def _first_day_from(cron: WallCron, day: int) -> int:
    return next(
        before_month + match
        for before_month, days in cron.months_from(day)
        for match in days
        if before_month + match >= day
    )


@lru_cache(maxsize=8192)
def _days_of(
    days: tuple[str, ...], weekdays: tuple[str, ...], either: bool, shape: _Shape
) -> tuple[int, ...]:
    """The fields are joined here because croniter would OR `*/2` with weekdays, unlike cron."""
    every_day = set(range(1, shape[1] + 1))
    by_day = {day for term in days for day in _days_of_day_term(term, shape)}
    by_weekday = {day for term in weekdays for day in _days_of_weekday_term(term, shape)}
    sides = (by_day if days else every_day, by_weekday if weekdays else every_day)
    return tuple(sorted(set.union(*sides) if either else set.intersection(*sides)))


def _days_of_day_term(term: str, shape: _Shape) -> tuple[int, ...]:
    length, plain = shape[1], term.removesuffix("W")
    days = [length + int(plain[1:] or 0)] if plain[0] == "L" else map(int, plain.split(","))
    # croniter would move `31W` to the end of a shorter month.
    existing = tuple(day for day in days if 1 <= day <= length)
    if existing and term.endswith("W"):
        return _ask_croniter(f"0 0 {existing[0]}W * *", shape)
    return existing


def _days_of_weekday_term(term: str, shape: _Shape) -> tuple[int, ...]:
    if term[0] == "L" or "#" in term:
        return _ask_croniter(f"0 0 * * {term}", shape)
    # A shape counts weekdays from Monday, and cron from Sunday.
    first, length = shape
    weekdays = set(map(int, term.split(",")))
    return tuple(day for day in range(1, length + 1) if (first + day) % 7 in weekdays)


@lru_cache(maxsize=8192)
def _ask_croniter(expression: str, shape: _Shape) -> tuple[int, ...]:
    """For a term that matches one day of a month at most."""
    start = datetime(*_MONTH_OF_SHAPE[shape], 1, tzinfo=UTC).replace(tzinfo=None)
    match = croniter(expression, start - timedelta(minutes=1)).get_next(datetime)
    return (match.day,) if match < start + timedelta(days=shape[1]) else ()
