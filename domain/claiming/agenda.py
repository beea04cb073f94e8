"""Which lanes have fires due, and when the others next will.

The timing wheel holds each lane's next due time, not its fires, so its size does not depend on
the number of jobs. The fires themselves are read from the lane's index when they are claimed.
"""

from datetime import datetime

from ..firing.lanes import lane_of
from .wheel import TimingWheel

TICK = 0.01
HORIZON = 120.0
CAPACITY = 100_000


class Agenda:
    def __init__(self, now: float) -> None:
        # By task, then by lane: a time before which the lane has nothing left. Lanes take turns
        # in this order.
        self.due: dict[str, dict[str, datetime]] = {}
        self._wheel: TimingWheel[tuple[str, datetime]] = TimingWheel(TICK, now, CAPACITY)
        self._next: dict[str, datetime] = {}

    def expect(self, lane: str, due_at: datetime, now: float, not_before: float = 0.0) -> None:
        """Notes that a lane has a fire at `due_at`. What does not fit, a later sweep brings."""
        lanes = self.due.get(lane_of(lane).task, {})
        wake = max(due_at.timestamp(), not_before)
        if lane in lanes:
            lanes[lane] = min(lanes[lane], due_at)
        elif wake <= now:
            self.served(lane, due_at)
        elif wake <= now + HORIZON:
            known = self._next.get(lane)
            if (known is None or due_at < known) and self._wheel.add(wake, (lane, due_at)):
                self._next[lane] = due_at

    def advance(self, now: float) -> None:
        for lane, due_at in self._wheel.advance(now):
            if self._next.get(lane) == due_at:
                del self._next[lane]
                self.expect(lane, due_at, max(now, due_at.timestamp()))

    def next_deadline(self) -> float | None:
        return self._wheel.next_deadline()

    def served(self, lane: str, since: datetime) -> None:
        """Sends a lane that may have more due to the back of the line."""
        lanes = self.due.setdefault(lane_of(lane).task, {})
        lanes.pop(lane, None)
        lanes[lane] = since

    def drained(self, lane: str) -> None:
        task = lane_of(lane).task
        del self.due[task][lane]
        if not self.due[task]:
            del self.due[task]
