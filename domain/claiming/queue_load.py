"""An owner's view of every queue: what is leased, how fast it ends, and who shares it.

It is kept up by the news of all nodes, and corrected by a count from Postgres every second.
"""

import math
from collections.abc import Mapping

from ..firing.lanes import lane_of
from ..firing.news import News
from ..models import WEBHOOK
from .backpressure import QueueLoad

# Rates are averaged over about this many seconds.
_RATE_MEMORY = 0.25
# A tenant shares a queue for this long after its last fire there.
_TENANT_MEMORY = 3600.0


class Traffic:
    def __init__(self) -> None:
        self._leased: dict[str, dict[str, int]] = {}  # by task, then by lane
        self._rates: dict[str, tuple[float, float]] = {}  # by task: the rate, and when
        self._tenants: dict[str, dict[str, float]] = {}  # by task: when each was last seen
        self._freed_while_counting: list[tuple[str, int]] | None = None

    def hear(self, news: News, now: float) -> None:
        for lane, change in news.leased.items():
            self._add(lane, change)
        for lane, count in news.ended.items():
            self._add(lane, -count)
            task = lane_of(lane).task
            self._rates[task] = (self._rate(task, now) + count / _RATE_MEMORY, now)

    def see(self, lane: str, now: float) -> None:
        tenant, task, *_ = lane_of(lane)
        self._tenants.setdefault(task, {})[tenant] = now

    def begin_count(self) -> None:
        self._freed_while_counting = []

    def end_count(self, leased: Mapping[str, int], now: float) -> None:
        """What ended meanwhile may be subtracted twice: better to claim too much than to stall."""
        freed, self._freed_while_counting = self._freed_while_counting or [], None
        self._leased = {}
        for lane, change in (*leased.items(), *freed):
            self._add(lane, change)
        self._tenants = {
            task: recent
            for task, tenants in self._tenants.items()
            if (recent := {t: seen for t, seen in tenants.items() if seen > now - _TENANT_MEMORY})
        }

    def load(self, task: str, slots: tuple[int, ...], now: float) -> QueueLoad:
        shared = task == WEBHOOK or len(self._tenants.get(task, ())) > 1
        return QueueLoad(slots, self._leased.get(task, {}), self._rate(task, now), shared)

    def leased(self) -> int:
        return sum(sum(lanes.values()) for lanes in self._leased.values())

    def _add(self, lane: str, change: int) -> None:
        if change < 0 and self._freed_while_counting is not None:
            self._freed_while_counting.append((lane, change))
        lanes = self._leased.setdefault(lane_of(lane).task, {})
        if (count := lanes.pop(lane, 0) + change) > 0:
            lanes[lane] = count

    def _rate(self, task: str, now: float) -> float:
        rate, then = self._rates.get(task, (0.0, now))
        return rate * math.exp(min(0, then - now) / _RATE_MEMORY)
