"""The lanes that an owner knows to have fires due, within a bound on its memory."""

from collections import Counter
from datetime import datetime

from ..firing.lanes import lane_of
from .line import Flow, flow_of

# Of the lanes that are parked, and of the others.
CAPACITY = 100_000
# Beyond the capacity a flow may still have this many lanes, so that no flood keeps another out.
EACH_FLOW = 1000


class DueLanes:
    def __init__(self) -> None:
        self.since: dict[str, datetime] = {}  # a time before which the lane has nothing left
        self._sizes: Counter[tuple[str, Flow]] = Counter()
        self._turned_away: set[tuple[str, Flow]] = set()
        self._not_parked: set[tuple[str, Flow]] = set()

    def admit(self, key: str, due_at: datetime, parked: int = 0) -> bool:
        """Says whether the lane is new."""
        if (known := self.since.get(key)) is not None:
            self.since[key] = min(known, due_at)
            return False
        flow = _flow_of(key)
        if len(self.since) - parked >= CAPACITY and self._sizes[flow] >= EACH_FLOW:
            self._turned_away.add(flow)
            return False
        self.since[key] = due_at
        self._sizes[flow] += 1
        return True

    def may_park(self, key: str, parked: int) -> bool:
        """If not, the lane is forgotten."""
        if parked < CAPACITY or self._sizes[flow := _flow_of(key)] <= EACH_FLOW:
            return True
        self._not_parked.add(flow)
        self.forget(key)
        return False

    def forget(self, key: str) -> None:
        del self.since[key]
        if (size := self._sizes.pop(flow := _flow_of(key))) > 1:
            self._sizes[flow] = size - 1

    def wants_a_sweep(self, parked: int = 0) -> bool:
        """Says so once, when there is room again for lanes that had none."""
        for flows, used in (
            (self._turned_away, len(self.since) - parked),
            (self._not_parked, parked),
        ):
            if any(used < CAPACITY / 2 or self._sizes[flow] < EACH_FLOW / 2 for flow in flows):
                flows.clear()
                return True
        return False


def _flow_of(key: str) -> tuple[str, Flow]:
    lane = lane_of(key)
    return lane.tenant, flow_of(lane)
