"""Counts of starts and outcomes, for statistics and metrics."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

# Upper bounds in seconds. Stored histograms refer to them by position: never change them.
LATENESS_BOUNDS = (
    *(0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 0.75),
    *(1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0, 30.0, 60.0, 300.0, 1800.0, 10800.0, 86400.0),
)
_position_of = partial(bisect_left, LATENESS_BOUNDS)


@dataclass(slots=True)
class Tally:
    started: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)  # by run status
    lost: int = 0
    dead: int = 0
    unreadable: int = 0
    lateness: dict[int, int] = field(default_factory=dict)  # by the position of the bound
    lateness_sum: float = 0.0

    def count_starts(self, count: int, lateness: Sequence[float]) -> None:
        """Only first attempts have a lateness."""
        self.started += count
        self.lateness_sum += sum(lateness)
        histogram = self.lateness
        for position in map(_position_of, lateness):
            histogram[position] = histogram.get(position, 0) + 1

    def count_outcome(self, status: str, count: int) -> None:
        self.outcomes[status] = self.outcomes.get(status, 0) + count

    def add(self, other: "Tally") -> None:
        self.started += other.started
        self.lost += other.lost
        self.dead += other.dead
        self.unreadable += other.unreadable
        for status, count in other.outcomes.items():
            self.count_outcome(status, count)
        for position, count in other.lateness.items():
            self.lateness[position] = self.lateness.get(position, 0) + count
        self.lateness_sum += other.lateness_sum

    def histogram(self) -> list[int]:
        return [self.lateness.get(position, 0) for position in range(len(LATENESS_BOUNDS) + 1)]


def quantile(histogram: Sequence[int], share: float) -> float | None:
    """The lateness below which `share` of the starts lie, interpolated within its bucket."""
    wanted = share * sum(histogram)
    if not wanted:
        return None
    below = 0
    for lower, upper, count in zip((0.0, *LATENESS_BOUNDS), LATENESS_BOUNDS, histogram):  # noqa: B905
        if below + count >= wanted:
            return round(lower + (upper - lower) * (wanted - below) / count, 4)
        below += count
    return LATENESS_BOUNDS[-1]
