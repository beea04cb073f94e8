"""When lanes next have a fire due, for the coming seconds.

The timing wheel holds each lane's next due time, not its fires, so its size does not depend on
the number of jobs. The fires themselves are read from the lane's index when they are claimed.
"""

from datetime import datetime

from .wheel import TimingWheel

TICK = 0.01
HORIZON = 5.0
CAPACITY = 100_000


class Agenda:
    def __init__(self, now: float) -> None:
        self._wheel: TimingWheel[tuple[str, datetime]] = TimingWheel(TICK, now, CAPACITY)
        self._next: dict[str, datetime] = {}
        self._due: dict[str, datetime] = {}

    def expect(self, lane: str, due_at: datetime, now: float, not_before: float = 0.0) -> bool:
        """Notes that a lane has a fire at `due_at`, and says whether that was news.

        What lies beyond the horizon or does not fit, a later sweep brings.
        """
        wake = max(due_at.timestamp(), not_before)
        known = self._due if wake <= now else self._next
        if wake > now + HORIZON or (lane in known and known[lane] <= due_at):
            return False
        if wake > now and not self._wheel.add(wake, (lane, due_at)):
            return False
        known[lane] = due_at
        return True

    def take_due(self, now: float) -> dict[str, datetime]:
        """The lanes that have fallen due, each with the time of its earliest fire."""
        due, self._due = self._due, {}
        for lane, due_at in self._wheel.advance(now):
            if self._next.get(lane) == due_at:
                del self._next[lane]
                due[lane] = min(due_at, due.get(lane, due_at))
        return due

    def next_deadline(self) -> float | None:
        return 0.0 if self._due else self._wheel.next_deadline()
