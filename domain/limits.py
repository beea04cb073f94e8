"""What a limit is, and how many more attempts it lets start."""

from datetime import datetime, timedelta
from typing import NamedTuple

from .problems import Invalid, Mistakes
from .requests import LimitRequest
from .timing.durations import Duration, parse_duration

# Starts this close together, as a share of `per`, are logged as one entry at the later time.
# That bounds the log, and errs only on the side of waiting.
_MERGE = 1 / 50


class LimitDefinition(NamedTuple):
    concurrency: int | None
    rate: int | None
    per: timedelta | None


def define_limit(request: LimitRequest) -> LimitDefinition:
    found = Mistakes()
    if request.concurrency is None and request.rate is None:
        found.add(Invalid("a limit needs a `concurrency`, a `rate` or both"))
    per = None
    if request.rate is not None:
        per = found.of(check_per, "1s" if request.per is None else request.per)
    elif request.per is not None:
        found.add(Invalid("`per` needs a `rate`", field="per"))
    found.refuse()
    return LimitDefinition(request.concurrency, request.rate, per)


def check_per(duration: Duration) -> timedelta:
    if (per := parse_duration(duration, "per")) < timedelta(milliseconds=100):
        raise Invalid("`per` must be at least 100ms", field="per")
    return per


class LimitState(NamedTuple):
    concurrency: int | None
    rate: int | None
    per: timedelta | None
    starts: list[tuple[datetime, int]]  # oldest first
    running: int
    claimed: int  # not started yet

    def room(self, now: datetime) -> int:
        """How many may start at `now`."""
        rooms = []
        if self.concurrency is not None:
            rooms.append(self.concurrency - self.running)
        if self.rate is not None:
            rooms.append(self.rate - sum(count for _, count in self._recent(now)))
        return max(0, min(rooms))

    def next_opening(self, now: datetime) -> datetime | None:
        """When the oldest start stops counting against the rate."""
        recent = self._recent(now)
        return recent[0][0] + self.per if recent and self.per else None

    def starts_after(self, now: datetime, count: int) -> list[tuple[datetime, int]]:
        """The log once `count` more have started."""
        if self.per is None:
            return []
        log = self._recent(now)
        if log and (now <= log[-1][0] or _slot(log[-1][0], self.per) == _slot(now, self.per)):
            last, merged = log.pop()
            return [*log, (max(last, now), merged + count)]
        return [*log, (now, count)]

    def _recent(self, now: datetime) -> list[tuple[datetime, int]]:
        return [entry for entry in self.starts if self.per and entry[0] + self.per > now]


def _slot(time: datetime, per: timedelta) -> float:
    return time.timestamp() // (per.total_seconds() * _MERGE)
