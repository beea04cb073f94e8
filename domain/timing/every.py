"""The occurrences of `every`. Each is counted from the origin, so that none of them drifts."""

from calendar import monthrange
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from .durations import Interval
from .times import ceil_to_millisecond
from .zones import to_instant

_AVERAGE_MONTH = timedelta(days=365.2425 / 12)


class Every:
    """Occurrence 0 is the origin, and occurrence n lies n intervals later.

    A naive origin is wall time in `tz`; it keeps its time of day even if the clocks skip it.
    `first` is the lowest n, or None if the occurrences also go back from the origin.
    """

    def __init__(
        self, interval: Interval, origin: datetime, tz: ZoneInfo, first: int | None
    ) -> None:
        self._interval = interval
        self._tz = tz
        self._first = first
        self._typed = origin = ceil_to_millisecond(origin)
        self._origin = origin if origin.tzinfo else to_instant(origin, tz)
        self._step = interval.elapsed or (
            timedelta(days=interval.days) + interval.months * _AVERAGE_MONTH
        )

    def next_after(self, instant: datetime) -> datetime:
        return self._occurrence(self._number_after(instant))

    def span(self, first: datetime, until: datetime, most: int | None) -> tuple[int, datetime]:
        """How many occurrences lie in [first, until], up to `most`, and the last one counted."""
        second = self._number_after(first)
        count = 1 + self._number_after(until) - second
        if most is not None:
            count = min(count, most)
        return count, self._occurrence(second + count - 2) if count > 1 else first

    def _number_after(self, instant: datetime) -> int:
        number = (instant - self._origin) // self._step + 1
        if self._first is not None:
            number = max(self._first, number)
        if not self._interval.elapsed:  # days and months vary in length, so that was an estimate
            while number != self._first and self._occurrence(number - 1) > instant:
                number -= 1
            while self._occurrence(number) <= instant:
                number += 1
        return number

    def _occurrence(self, number: int) -> datetime:
        months, days, elapsed = self._interval
        if elapsed or number == 0:
            return self._origin + number * elapsed
        wall = self._typed.astimezone(self._tz) if self._typed.tzinfo else self._typed
        if days:
            return to_instant(wall + timedelta(days=number * days), self._tz)
        year, month = divmod(wall.year * 12 + wall.month - 1 + number * months, 12)
        day = min(wall.day, monthrange(year, month + 1)[1])
        return to_instant(wall.replace(year=year, month=month + 1, day=day), self._tz)
