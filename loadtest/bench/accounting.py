"""Compares the fires that were seen with those that were scheduled. No I/O and no clock."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise


@dataclass(frozen=True)
class Timetable:
    """`count` fires, numbered from `first`, due evenly over `seconds` from `start`."""

    first: int
    count: int
    start: float
    seconds: float = 0.0

    def due(self, index: int) -> float:
        return self.start + self.seconds * index / self.count


class Account:
    """What became of a timetable's fires. Records with other numbers belong to other timetables."""

    def __init__(self, timetable: Timetable, records: Iterable[Sequence[float]]) -> None:
        self.timetable = timetable
        self.by_process: list[int] = []
        self._seen = array("d", [math.inf]) * timetable.count
        for values in records:
            mine = 0
            for number, at in zip(values[::2], values[1::2], strict=True):
                if 0 <= (index := int(number) - timetable.first) < timetable.count:
                    mine += 1
                    self._seen[index] = min(self._seen[index], at)
            self.by_process.append(mine)
        self.missing = self._seen.count(math.inf)
        self.fired = timetable.count - self.missing
        self.repeated = sum(self.by_process) - self.fired

    @cached_property
    def lateness(self) -> list[float]:
        """Of each fire's first sighting, in seconds, ascending."""
        return self._lateness(0, self.timetable.count)

    @property
    def early(self) -> int:
        # Postgres and the harness read one clock, but round it differently.
        return sum(late < -0.001 for late in self.lateness)

    @cached_property
    def first_seen(self) -> float:
        return min(self._seen)

    @cached_property
    def last_seen(self) -> float:
        return max((at for at in self._seen if at != math.inf), default=math.inf)

    @property
    def rate(self) -> float:
        """Fires a second, from the first due time, so that a slow start counts."""
        return self.fired / (self.last_seen - self.timetable.start)

    @property
    def running_rate(self) -> float:
        """Fires a second from the first that was seen, for a backlog that was due long before."""
        return (self.fired - 1) / (self.last_seen - self.first_seen)

    def seen_between(self, start: float, end: float) -> int:
        return sum(start <= at <= end for at in self._seen)

    def most_within(self, seconds: float) -> int:
        """The most that were seen in so long: how many ran at once, if each took that long."""
        seen = sorted(at for at in self._seen if at != math.inf)
        return max((bisect_left(seen, at + seconds) - n for n, at in enumerate(seen)), default=0)

    def lateness_by_part(self, parts: int) -> list[list[float]]:
        """The timetable cut into equal parts by due time."""
        edges = [self.timetable.count * part // parts for part in range(parts + 1)]
        return [self._lateness(low, high) for low, high in pairwise(edges)]

    def rate_by_part(self, parts: int) -> list[float]:
        """Fires seen a second in each equal part of the timetable's span."""
        span, counts = self.timetable.seconds / parts, [0] * parts
        for at in self._seen:
            if 0 <= (part := (at - self.timetable.start) / span) < parts:
                counts[int(part)] += 1
        return [count / span for count in counts]

    def _lateness(self, low: int, high: int) -> list[float]:
        seen, due = self._seen, self.timetable.due
        return sorted(seen[i] - due(i) for i in range(low, high) if seen[i] != math.inf)


def quantile(ascending: Sequence[float], share: float) -> float:
    """By nearest rank: the least value that at least `share` of all values do not exceed."""
    return ascending[max(0, math.ceil(round(share * len(ascending), 6)) - 1)]
