"""The lanes that an owner knows to have fires due, within a bound on its memory."""

from collections import Counter
from datetime import datetime

from ..firing.lanes import lane_of
from .line import Flow, flow_of

CAPACITY = 100_000
# Beyond the capacity a flow may still have this many lanes, so that no flood keeps another out.
EACH_FLOW = 1000


class DueLanes:
    def __init__(self) -> None:
        self.since: dict[str, datetime] = {}  # a time before which the lane has nothing left
        self._sizes: Counter[tuple[str, Flow]] = Counter()
        self._turned_away: set[tuple[str, Flow]] = set()

    def admit(self, key: str, due_at: datetime, uncounted: int = 0) -> bool:
        """Says whether the lane is new. So many of those here do not use up the capacity."""
        if (known := self.since.get(key)) is not None:
            self.since[key] = min(known, due_at)
            return False
        lane = lane_of(key)
        flow = lane.tenant, flow_of(lane)
        if len(self.since) - uncounted >= CAPACITY and self._sizes[flow] >= EACH_FLOW:
            self._turned_away.add(flow)
            return False
        self.since[key] = due_at
        self._sizes[flow] += 1
        return True

    def forget(self, key: str) -> None:
        del self.since[key]
        lane = lane_of(key)
        flow = lane.tenant, flow_of(lane)
        self._sizes[flow] -= 1
        if not self._sizes[flow]:
            del self._sizes[flow]

    def wants_a_sweep(self, uncounted: int = 0) -> bool:
        """Says so once, when there is room again for lanes that were turned away."""
        if not self._turned_away:
            return False
        roomy = len(self.since) - uncounted < CAPACITY / 2
        if roomy or any(self._sizes[flow] < EACH_FLOW / 2 for flow in self._turned_away):
            self._turned_away.clear()
            return True
        return False
