"""A cron expression in a time zone: the instants at which it fires.

As in Debian cron, a fixed time of day fires once on a day when the clocks change: in the first pass
of a repeated hour, and at the end of a skipped one. Other expressions follow the clock as it runs.
"""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from ..problems import Invalid, quoted
from .cron_fields import parse_fields
from .cron_wall import WallCron
from .times import EARLIEST
from .zones import change_within, clock_changes, latest_wall, offset_at, to_instant

_SECOND = timedelta(seconds=1)
_WALL_EPOCH = EARLIEST.replace(tzinfo=None)
_YEAR = 366 * 86400
# The rarest match, 29 February on a given weekday, comes at least once in 40 years.
_LONGEST_WAIT = 41 * _YEAR
# More than clocks ever move, and less than lies between two changes. So only changes this near to a
# search's start or to a match can bear on it, and the years between are passed in one step.
_REACH = 2 * 86400
# By then every zone follows its standing rule, so the answer does not depend on today's date.
_STANDING_RULES = datetime(2100, 1, 1, tzinfo=UTC)


class Cron:
    def __init__(self, wall: WallCron, tz: ZoneInfo) -> None:
        self._wall = wall
        self._tz = tz
        self._fixed_time = wall.fields.fixed_time

    def next_after(self, instant: datetime) -> datetime | None:
        """None if the clocks skip every match from here on."""
        return _next_after(self, instant)

    def span(self, first: datetime, until: datetime, most: int | None) -> tuple[int, datetime]:
        """How many occurrences lie in [first, until], up to `most`, and the last one counted."""
        following = self.next_after(first)
        if most == 1 or following is None or following > until:
            return 1, first
        total, end = 0, _second(until)
        # Count a year at a time, then search the last year that had any for its last occurrence.
        for low in range(_second(first), end + 1, _YEAR):
            year = range(low, min(low + _YEAR, end + 1))
            found = self._count(low, year[-1])
            if most is not None:
                found = min(found, most - total)
            if found:
                total += found
                last_year, in_last_year = year, found
            if total == most:
                break
        position = bisect_left(last_year, in_last_year, key=lambda s: self._count(last_year[0], s))
        return total, datetime.fromtimestamp(last_year[position], UTC)

    def search(self, instant: datetime) -> datetime | None:
        """`next_after` without the cache."""
        second = _second(instant) + 1
        if self._fixed_time:
            wall = self._wall.first_from(latest_wall(self._tz, second - 1) + 1)
            return to_instant(_WALL_EPOCH + wall * _SECOND, self._tz)
        give_up = second + _LONGEST_WAIT
        while second < give_up:
            offset = offset_at(self._tz, second)
            match = self._wall.first_from(second + offset) - offset
            near = min(match, second + _REACH)
            if offset_at(self._tz, near) != offset:
                second = change_within(self._tz, second, near).second
            elif near == match:
                return datetime.fromtimestamp(match, UTC)
            else:
                second = max(near, match - _REACH)
        return None

    def _count(self, low: int, high: int) -> int:
        """How many occurrences have `low <= second <= high`."""
        wall, tz = self._wall, self._tz
        if self._fixed_time:
            total = wall.count(latest_wall(tz, low - 1) + 1, latest_wall(tz, high) + 1)
            for second, before, after in clock_changes(tz, low - 1, high):
                if after > before:  # all matches in a gap and at its end are one occurrence
                    total -= max(0, wall.count(second + before, second + after + 1) - 1)
            return total
        total, offset = 0, offset_at(tz, low)
        for second, _, after in clock_changes(tz, low, high):
            total += wall.count(low + offset, second + offset)
            low, offset = second, after
        return total + wall.count(low + offset, high + offset + 1)


@lru_cache(maxsize=16384)
def parse_cron(expression: str, tz: ZoneInfo) -> Cron:
    """Refuses what is malformed or never fires."""
    cron = Cron(_wall_cron(expression), tz)
    if cron.search(_STANDING_RULES) is None:
        raise Invalid(
            f"`cron` {quoted(expression)} never fires: the clocks in {tz.key} skip all its times; "
            "choose another hour",
            field="cron",
        )
    return cron


@lru_cache(maxsize=8192)
def _wall_cron(expression: str) -> WallCron:
    wall = WallCron(parse_fields(expression))
    if not wall.ever_matches():
        raise Invalid(
            f"`cron` {quoted(expression)} never fires: no date has that day, month and weekday; "
            "for the last day of a month use `L`",
            field="cron",
        )
    return wall


_next_after = lru_cache(maxsize=16384)(Cron.search)


def _second(instant: datetime) -> int:
    return (instant - EARLIEST) // _SECOND
