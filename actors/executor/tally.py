"""Counts the runs that an executor has ended."""

from collections.abc import Iterable
from typing import NamedTuple

from ...domain.wire import Outcome


class Tally(NamedTuple):
    ended: dict[tuple[str, str], int]  # by task and status
    seconds: dict[str, float]  # by task, for every task

    def add(self, task: str, outcome: Outcome, seconds: float) -> None:
        key = task, "SKIPPED" if outcome.snoozed else outcome.status
        self.ended[key] = self.ended.get(key, 0) + 1
        self.seconds[task] += seconds

    def copy(self) -> "Tally":
        """Any thread may call this."""
        return Tally(self.ended.copy(), self.seconds.copy())


def total(tallies: Iterable[Tally]) -> Tally:
    ended, seconds = result = Tally({}, {})
    for tally in tallies:
        for key, count in tally.ended.items():
            ended[key] = ended.get(key, 0) + count
        for task, spent in tally.seconds.items():
            seconds[task] = seconds.get(task, 0) + spent
    return result
