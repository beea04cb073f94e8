"""Decides which lanes claim how many fires next.

Each due lane is in one place: in the line of its pool, waiting for a share of the slots, parked for
a hold or a limit, or in the round that is being claimed. A round looks only at lanes that it deals
to or moves, so its cost does not depend on how many others wait.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from ..firing.lanes import BULK_OF, lane_of
from .allowance import Allowance, Rule, rules_of
from .due_lanes import DueLanes
from .hosts import Pair
from .line import Line
from .parking import Parking
from .pools import Pool
from .shares import OF_SLOTS, Shares, Shortage

# Large payloads take long to send, and all others wait meanwhile. So a round has 2 MiB of them.
BULK = 32


class Dealer:
    def __init__(self, shares: Shares, now: float) -> None:
        self.due = DueLanes()
        self.parking = Parking(now)
        self._shares = shares
        self._ready: dict[Pool, Line] = {}
        self._short: dict[Shortage, Line] = {}
        self._short_at: dict[Pair, dict[str, Shortage]] = {}  # the webhooks among those
        self._wanted: dict[str, int] = {}
        self._rations: dict[str, int] = {}  # of lanes that share a little room
        self._served: list[str] = []
        self._woken: list[str] = []  # that may have a turn at a limit, and have yet to use it
        self._put_off: list[str] = []
        self._bulk = 0
        self._moved = False

    def admit(self, due: Mapping[str, datetime]) -> None:
        for key, due_at in due.items():
            if self.due.admit(key, due_at, self.parking.size):
                self._line_up(key)

    def regroup(self) -> None:
        """Follows a change of the pools."""
        pools = self._shares.pools
        for pool in [pool for pool in self._ready if pools.widest(next(iter(pool))) != pool]:
            for key in self._ready.pop(pool):
                self._line_up(key)
        for shortage in [s for s in self._short if s.share[1] not in pools.slots]:
            for key in list(self._short[shortage]):
                self._relieve(key, shortage)

    def answers_again(self, pair: Pair) -> None:
        """Its lanes need wait no longer behind those of hosts that hang."""
        for key, shortage in list(self._short_at.get(pair, {}).items()):
            self._relieve(key, shortage)

    def deal(self, most: int, owners: int, now: float) -> dict[str, int] | None:
        """Begins a round: how many fires each lane is to claim. None if nothing can move.

        Each of these lanes must then be `served`, `drained` or `stopped`.
        """
        shares = self._shares
        shares.begin_round(now)
        self._wanted, self._bulk, self._moved = {}, BULK, False
        served, self._served = self._served, []
        for key in served:
            if rule := self.parking.outranked_at(key, lane_of(key)):
                self._park(key, rule)  # before it wakes the others
            else:
                self._served.append(key)
        for key in self.parking.wake(now):
            self._line_up(key)
            self._woken.append(key)
        for shortage in list(self._short):
            if (room := min(most, shares.room(*shortage))) > 0:
                keys = self._short[shortage].take(room)
                for key in reversed(keys):
                    self._relieve(key, shortage, taken=True)
                    self._rations[key] = room // len(keys)
        for key in self._served:
            self._line_up(key)
        self._served.clear()
        budgets = {
            pool: budget
            for pool in self._ready.keys() & shares.pools.slots.keys()
            if (budget := shares.budget(pool, owners))
        }
        for pool, budget in budgets.items():
            self._ready[pool].deal(min(budget, -(-most // len(budgets))), self._offer)
            if not self._ready[pool]:
                del self._ready[pool]
        while self._put_off:
            self._line_up(self._put_off.pop(), first=True)
        self._find_stand_ins()
        return self._wanted if self._wanted or self._moved else None

    def within(self, allowance: Allowance, wanted: Mapping[str, int]) -> dict[str, int]:
        """Cuts a round down to what holds and limits allow, and parks the lanes that get none."""
        rivals = Counter(rule for rules in allowance.rules.values() for rule in rules)
        allowed = {}
        for key, count in wanted.items():
            part = count
            for rule in allowance.rules.get(key, ()):
                # Keys take turns, so each gets no more than an even part of what the limit has.
                among = rivals[rule] + self.parking.rivals_of(lane_of(key), rule)
                part = min(part, -(-allowance.left[rule].count // among))
                rivals[rule] -= 1
            if part:
                allowed[key] = allowance.take(key, part)
            elif obstacle := allowance.obstacle(key):
                self._park(key, obstacle)
            if part < count:
                self._shares.add(key, part - count)
        asked = {rule for key in allowance.rules for rule in rules_of(lane_of(key))}
        self.parking.learn(allowance, asked | allowance.left.keys())
        return allowed

    def claimed(self, key: str, wanted: int, count: int) -> None:
        self.parking.dealt(key)
        if count < wanted:
            self._shares.add(key, count - wanted)
            self.parking.free(lane_of(key), wanted - count)

    def served(self, key: str, since: datetime) -> None:
        """Sends a lane that may have more due to the back of its line."""
        self.due.since[key] = since
        self._served.append(key)

    def drained(self, key: str) -> None:
        self.due.forget(key)

    def stopped(self, key: str, hold: str) -> None:
        rule: Rule = ("hold", lane_of(key).tenant, hold, "")
        self._park(key, rule)
        self.parking.close(rule)

    def _offer(self, key: str, count: int) -> int:
        lane = lane_of(key)
        count = min(count, self._rations.pop(key, count))
        self._moved = True
        if rule := self.parking.in_the_way(key, lane):
            self._park(key, rule)
            return 0
        bulk = BULK_OF.get(lane.kind, 0)
        if bulk > self._bulk:
            self._put_off.append(key)
            return 0
        allowed = self._shares.allow(lane, min(count, self._bulk // bulk) if bulk else count)
        if isinstance(allowed, Shortage):
            if allowed.share[0] not in OF_SLOTS:
                self.parking.pass_over(key)
            self._short.setdefault(allowed, Line()).add(key)
            if lane.host:
                self._short_at.setdefault((lane.tenant, lane.host), {})[key] = allowed
            return 0
        self._bulk -= bulk * allowed
        self._shares.add(key, allowed)
        self._wanted[key] = allowed
        return allowed

    def _find_stand_ins(self) -> None:
        """A lane that waits for a slot must not keep its limit from those that have one."""
        woken, self._woken, has_slot = self._woken, [], self._shares.has_slot
        for key in woken:
            if key in self._wanted or not self.parking.has_a_turn(key):
                continue
            if has_slot(key):
                self._woken.append(key)
            elif other := self.parking.stand_in(key, has_slot):
                self._line_up(other)
                self._woken.append(other)
                self._moved = True

    def _line_up(self, key: str, *, first: bool = False) -> None:
        if (pool := self._shares.pools.widest(lane_of(key).task)) not in self._ready:
            self._ready[pool] = Line()
        self._ready[pool].add(key, first=first)

    def _relieve(self, key: str, shortage: Shortage, *, taken: bool = False) -> None:
        line, lane = self._short.get(shortage), lane_of(key)
        if line and not taken:
            line.remove(key)
        if not line:
            self._short.pop(shortage, None)
        if lane.host:
            del self._short_at[pair := (lane.tenant, lane.host)][key]
            if not self._short_at[pair]:
                del self._short_at[pair]
        self._line_up(key, first=True)

    def _park(self, key: str, rule: Rule) -> None:
        if self.due.may_park(key, self.parking.size):
            self.parking.park(key, rule)
        else:
            self.parking.pass_over(key)
