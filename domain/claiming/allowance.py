"""What holds and limits allow some lanes at one moment."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from ..firing.lanes import Lane, lane_of

# Something that a tenant has set, and that can stop a lane: a hold with its task or `*`, a limit
# with its name, or one key of a limit.
Rule = tuple[Literal["hold", "limit", "key"], str, str, str]


class Room(Struct, gc=False):
    """What a lane's limit allows, before its leases are counted. None where it sets no bound."""

    lane: str
    hold: str | None
    concurrency: int | None
    starts: int | None
    opens_at: datetime | None  # when more starts may be allowed
    key_concurrency: int | None
    key_starts: int | None
    key_opens_at: datetime | None


class Leased(Struct, gc=False):
    lane: str
    running: int
    claimed: int  # and not started


class Left(Struct, gc=False):
    slots: float
    starts: float
    opens_at: datetime | None

    @property
    def count(self) -> int:
        return int(max(0, min(self.slots, self.starts)))


def rules_of(lane: Lane) -> tuple[Rule, Rule]:
    """Of a lane that has a limit."""
    return ("key", lane.tenant, lane.limit, lane.key), ("limit", lane.tenant, lane.limit, "")


class Allowance:
    def __init__(self, rooms: Iterable[Room], leased: Iterable[Leased]) -> None:
        self.left: dict[Rule, Left] = {}
        self.rules: dict[str, list[Rule]] = {}  # by lane, those that bound it
        for room in rooms:
            lane = lane_of(room.lane)
            key, limit = rules_of(lane)
            own = self.rules[room.lane] = []
            if room.hold is not None:
                self._bound(own, ("hold", lane.tenant, room.hold, ""), 0, None, None)
            self._bound(own, key, room.key_concurrency, room.key_starts, room.key_opens_at)
            self._bound(own, limit, room.concurrency, room.starts, room.opens_at)
        for leases in leased:
            for rule in rules_of(lane_of(leases.lane)):
                if left := self.left.get(rule):
                    left.slots -= leases.running + leases.claimed
                    left.starts -= leases.claimed

    def obstacle(self, lane: str) -> Rule | None:
        for rule in self.rules.get(lane, ()):
            if not self.left[rule].count:
                return rule
        return None

    def take(self, lane: str, count: int) -> int:
        """Uses up as much of `count` as the lane is allowed, and says how much."""
        bounds = [self.left[rule] for rule in self.rules.get(lane, ())]
        for left in bounds:
            count = min(count, left.count)
        for left in bounds:
            left.slots -= count
            left.starts -= count
        return count

    def _bound(
        self,
        own: list[Rule],
        rule: Rule,
        slots: int | None,
        starts: int | None,
        opens_at: datetime | None,
    ) -> None:
        if slots is not None or starts is not None:
            own.append(rule)
            self.left[rule] = Left(
                math.inf if slots is None else slots,
                math.inf if starts is None else starts,
                opens_at,
            )
