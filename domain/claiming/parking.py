"""Lanes that a hold or a limit stops. They cost nothing until it may let them go.

A rule is opened by news, or by the time at which its rate allows more. That wakes its first lanes.
What is read for their claim then closes it again, or says how many more to wake.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

from ..firing.lanes import Lane
from .agenda import TICK
from .allowance import Allowance, Rule, rules_of
from .due_lanes import CAPACITY
from .line import Line
from .wheel import TimingWheel

# How many lanes a rule wakes at once, at most.
WAKE = 1000
# A later opening is left to `doubted`, which comes round well before it.
_FURTHEST = 600.0


class Parking:
    def __init__(self, now: float) -> None:
        self.size = 0
        self._now = now
        self._lines: dict[Rule, Line] = {}
        self._open: set[Rule] = set()  # not known to be used up
        self._to_wake: dict[Rule, int] = {}
        self._woken: dict[str, Rule] = {}  # until their claim
        self._wheel: TimingWheel[Rule] = TimingWheel(TICK, now, CAPACITY)
        self._openings: dict[Rule, float] = {}

    def rivals_of(self, lane: Lane, rule: Rule) -> int:
        """How many lanes wait for the rule with no lower a priority."""
        line = self._lines.get(rule)
        return len(line) - line.below(lane) if line else 0

    def outranked_at(self, key: str, lane: Lane) -> Rule | None:
        """A rule in the lane's way, for which lanes of a lower priority wait."""
        rule = self.in_the_way(key, lane)
        return rule if rule and self._lines[rule].below(lane) else None

    def in_the_way(self, key: str, lane: Lane) -> Rule | None:
        """A rule that is used up, or that others wait for whose turn comes first."""
        if self._lines and lane.limit:
            for rule in rules_of(lane):
                if rule in self._lines and not (key in self._woken and rule in self._open):
                    return rule
        return None

    def park(self, key: str, rule: Rule) -> None:
        """A lane that was woken in vain keeps its place."""
        first = self._woken.get(key) == rule
        if first:
            del self._woken[key]
        self.pass_over(key)
        if rule not in self._lines:
            self._lines[rule] = Line()
        self._lines[rule].add(key, first=first)
        self.size += 1

    def pass_over(self, key: str) -> None:
        """Something else stops the lane. If it was woken, the next one gets its turn."""
        if (rule := self._woken.pop(key, None)) in self._open:
            self.open(rule)

    def has_a_turn(self, key: str) -> bool:
        """Whether a limit has woken the lane, and others wait behind it."""
        rule = self._woken.get(key)
        return rule is not None and rule[0] != "hold" and rule in self._open

    def stand_in(self, key: str, fits: Callable[[str], bool]) -> str | None:
        """Wakes one more lane for the rule at which this one has a turn."""
        rule = self._woken[key]
        if other := self._lines[rule].take_first(fits):
            self._taken(rule, [other])
        return other

    def dealt(self, key: str) -> None:
        self._woken.pop(key, None)

    def open(self, rule: Rule, count: int = 1) -> None:
        if rule in self._lines:
            self._open.add(rule)
            self._to_wake[rule] = self._to_wake.get(rule, 0) + count

    def close(self, rule: Rule) -> None:
        self._open.discard(rule)
        self._to_wake.pop(rule, None)

    def free(self, lane: Lane, count: int) -> None:
        """So many of the lane's leases have ended."""
        if self._lines and lane.limit:
            for rule in rules_of(lane):
                self.open(rule, count)

    def open_keys(self, limits: Collection[tuple[str, str]]) -> None:
        for rule in self._lines:
            if rule[0] == "key" and rule[1:3] in limits:
                self.open(rule)

    def learn(self, allowance: Allowance, asked: Collection[Rule]) -> None:
        """Opens or closes each rule by what it has left. One that was not found bounds nothing."""
        for rule in asked:
            if rule in self._lines:
                self.close(rule)
                if (left := allowance.left.get(rule)) is None:
                    self.open(rule, WAKE)
                elif left.count:
                    self.open(rule, left.count)
                elif left.starts <= 0 and left.opens_at:
                    self._open_at(rule, left.opens_at.timestamp())

    def doubted(self, most: int) -> dict[Rule, str]:
        """The rules that were looked at longest ago, each with a lane, in case news was lost."""
        lines = dict(islice(self._lines.items(), most))
        for rule in lines:
            del self._lines[rule]
        self._lines |= lines
        return {rule: next(iter(line)) for rule, line in lines.items()}

    def wake(self, now: float) -> Iterator[str]:
        for rule in self._wheel.advance(now):
            if self._openings.get(rule, now + 1) <= now:
                del self._openings[rule]
                self.open(rule)
        self._now = now
        to_wake, self._to_wake = self._to_wake, {}
        for rule, count in to_wake.items():
            if (line := self._lines.get(rule)) is None:
                continue
            keys = line.take(min(count, WAKE))
            self._taken(rule, keys)
            if rule[0] == "hold":
                self.open(rule, WAKE)
            yield from keys

    def next_deadline(self) -> float | None:
        return 0.0 if self._to_wake else self._wheel.next_deadline()

    def _taken(self, rule: Rule, keys: list[str]) -> None:
        self.size -= len(keys)
        self._woken |= dict.fromkeys(keys, rule)
        if not self._lines[rule]:
            del self._lines[rule]
            self._open.discard(rule)

    def _open_at(self, rule: Rule, opening: float) -> None:
        sooner = opening < self._openings.get(rule, self._now + _FURTHEST)
        if sooner and self._wheel.add(opening, rule):
            self._openings[rule] = opening
