"""When a schedule fires."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ..schedule import Schedule
from .cron import Cron, parse_cron
from .durations import Interval, parse_duration, parse_interval
from .every import Every
from .times import EARLIEST, LATEST, parse_as_typed, parse_time
from .zones import zone

_NO_OFFSET = timedelta()
_MICROSECOND = timedelta(microseconds=1)
_MILLISECOND = timedelta(milliseconds=1)


class _Parsed(NamedTuple):
    """All that jobs with one schedule share. An `Interval` still needs its job's anchor."""

    rule: Cron | Every | Interval
    tz: ZoneInfo
    before_start: datetime
    end: datetime
    jitter_milliseconds: int


class Calendar:
    """The occurrences of one recurring job, as whole milliseconds.

    Every instant taken or given includes the job's jitter offset, while `startAt`, `endAt` and the
    anchor bound the occurrence without it. The schedule's `count` is the caller's to track.
    """

    __slots__ = ("_anchor", "_before_start", "_end", "_offset", "_rule")

    def __init__(self, parsed: _Parsed, anchor: datetime, offset: timedelta, past: bool) -> None:
        rule, tz, self._before_start, self._end, _ = parsed
        first = None if past else 1
        self._rule = Every(rule, anchor, tz, first) if isinstance(rule, Interval) else rule
        self._anchor = anchor
        self._offset = offset

    def first(self) -> datetime | None:
        """The first occurrence after the anchor; never an earlier one that jitter moved past it."""
        return self.next_after(self._anchor + self._offset)

    def next_after(self, instant: datetime) -> datetime | None:
        """The first occurrence strictly after `instant`, which may lie before the anchor."""
        offset = self._offset
        if offset:
            instant = max(instant, self._before_start) - offset
        if instant < self._before_start:
            instant = self._before_start
        if instant >= self._end:
            return None
        occurrence = self._rule.next_after(instant)
        if occurrence is None or occurrence > self._end:
            return None
        return occurrence + offset if offset else occurrence

    def span(
        self, first: datetime, until: datetime, most: int | None = None
    ) -> tuple[int, datetime]:
        """How many occurrences lie in [first, until], up to `most`, and the last one counted.

        `first` is an occurrence and always counts. The time taken does not grow with the count.
        """
        offset = self._offset
        until = min(until - offset, self._end)
        if until <= first - offset or (most is not None and most <= 1):
            return 1, first
        count, last = self._rule.span(first - offset, until, most)
        return count, last + offset


def calendar_of(
    schedule: Schedule, anchor: datetime, job_id: str | None = None, *, past: bool = False
) -> Calendar:
    """The calendar of a recurring schedule that was set at `anchor`.

    With `past`, an `every` that counts from the anchor also counts back from it.
    """
    parsed = _parse(schedule)
    if job_id is None or not parsed.jitter_milliseconds:
        return Calendar(parsed, anchor, _NO_OFFSET, past)
    # Stored fire times depend on this hash: changing it would move every job that has jitter.
    draw = int.from_bytes(blake2b(job_id.encode(), digest_size=8).digest())
    return Calendar(parsed, anchor, draw % (parsed.jitter_milliseconds + 1) * _MILLISECOND, past)


def one_off_time(schedule: Schedule, now: datetime) -> datetime:
    """When a canonical schedule that does not recur falls due. A `runAt` may be past."""
    if schedule.run_at is not None:
        return datetime.fromisoformat(schedule.run_at)
    if schedule.delay is not None:
        return now + parse_duration(schedule.delay, "delay")
    return now


def preview(schedule: Schedule, after: datetime, count: int) -> list[datetime]:
    return list(coming_times(schedule, after, count))


def coming_times(schedule: Schedule, after: datetime, count: int) -> Iterator[datetime]:
    """Up to `count` times at which a job created at `after` would fire, without jitter."""
    if not schedule.recurring:
        yield from [max(one_off_time(schedule, after), after)][:count]
        return
    calendar = calendar_of(schedule, after)
    for _ in range(min(count, schedule.count or count)):
        if (following := calendar.next_after(after)) is None:
            return
        yield (after := following)


@lru_cache(maxsize=16384)
def _parse(schedule: Schedule) -> _Parsed:
    tz = zone(schedule.timezone or "UTC")
    start = EARLIEST if schedule.start_at is None else parse_time(schedule.start_at, "startAt", tz)
    end = LATEST if schedule.end_at is None else parse_time(schedule.end_at, "endAt", tz)
    jitter = parse_duration(schedule.jitter or 0, "jitter")
    rule: Cron | Every | Interval
    if schedule.every is None:
        rule = parse_cron(schedule.cron or "", tz)
    else:
        rule = parse_interval(schedule.every, "every")
        if schedule.start_at is not None:
            typed = parse_as_typed(schedule.start_at, "startAt")
            rule = Every(rule, start if typed.tzinfo else typed, tz, first=0)
    return _Parsed(rule, tz, start - _MICROSECOND, end, jitter // _MILLISECOND)
