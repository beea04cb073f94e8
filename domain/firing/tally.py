"""Counts of starts and outcomes, for statistics and metrics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from .lateness import position_of


@dataclass(slots=True)
class Tally:
    started: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)  # by run status
    lost: int = 0
    dead: int = 0
    unreadable: int = 0
    lateness: Counter[int] = field(default_factory=Counter)  # a fine histogram
    lateness_sum: float = 0.0

    def count_starts(self, count: int, lateness: Sequence[float]) -> None:
        """Only first attempts have a lateness."""
        self.started += count
        self.lateness_sum += sum(lateness)
        self.lateness.update(map(position_of, lateness))

    def count_outcome(self, status: str, count: int) -> None:
        self.outcomes[status] = self.outcomes.get(status, 0) + count

    def add(self, other: "Tally") -> None:
        self.started += other.started
        self.lost += other.lost
        self.dead += other.dead
        self.unreadable += other.unreadable
        for status, count in other.outcomes.items():
            self.count_outcome(status, count)
        self.lateness.update(other.lateness)
        self.lateness_sum += other.lateness_sum
