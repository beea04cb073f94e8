"""Takes a dealer through its rounds as an owner does, with counts in place of rows."""

from collections import Counter
from datetime import UTC, datetime

from tickwheel.domain.claiming.allowance import Allowance, Leased, Room
from tickwheel.domain.claiming.dealer import Dealer
from tickwheel.domain.claiming.pools import Pools
from tickwheel.domain.claiming.roster import ExecutorEntry, Roster
from tickwheel.domain.claiming.shares import Shares
from tickwheel.domain.firing.lanes import BULK_OF, lane_of

NOW = 1_800_000_000.0
DUE = datetime.fromtimestamp(NOW - 1, UTC)


def lane(tenant="a", task="t", *, host="", limit="", priority=0, kind="", key=""):
    return f"{tenant} {'webhook' if host else task} {host} {limit} {priority} {kind} {key}"


def pools(*executors):
    """Each executor is its slots, then its tasks."""
    entries = [
        ExecutorEntry(str(n), tasks, slots, DUE) for n, (slots, *tasks) in enumerate(executors)
    ]
    return Pools(Roster([], entries, []).executors)


class Rounds:
    def __init__(self, *executors, owners=1):
        self.shares, self.owners, self.now = Shares(), owners, NOW
        self.dealer = Dealer(self.shares, NOW)
        self.pending, self.leased, self.running = Counter(), Counter(), Counter()
        self.limits = {}  # by name: the concurrency of all keys, and of each
        self.order = []  # the lane of each fire that was claimed
        self.looked_at = 0  # lanes that a statement would have named
        self.offer(*executors)

    def offer(self, *executors):
        self.shares.recount(pools(*executors))
        self.dealer.regroup()

    def add(self, lanes, count=1):
        for key in lanes:
            self.pending[key] += count
            self.shares.see(lane_of(key), self.now)
        self.dealer.admit(dict.fromkeys(lanes, DUE))

    def start(self, key, count):
        self.running[key] += count
        if lane_of(key).kind in BULK_OF:
            self.shares.start(key, count)

    def end(self, key, count=None, *, timed_out=False):
        count = count or self.leased[key]
        self.start(key, max(0, count - self.running[key]))
        self.running -= {key: count}
        self.leased -= {key: count}
        if pair := self.shares.end(key, count, count * timed_out, self.now):
            self.dealer.answers_again(pair)
        self.dealer.parking.free(lane_of(key), count)

    def end_all(self, *, timed_out=False):
        """Slowly, so that nothing is claimed ahead."""
        for key in list(self.leased):
            self.end(key, timed_out=timed_out)
        self.now += 10

    def claim(self):
        """As much as there is room for. Gives what it has claimed."""
        claimed = Counter()
        while (wanted := self.dealer.deal(1000, self.owners, self.now)) is not None:
            self.looked_at += len(wanted)
            wanted = self.dealer.within(self._allowance(wanted), wanted)
            for key, most in wanted.items():
                count = min(most, self.pending[key])
                self.pending[key] -= count
                self.leased[key] += count
                claimed[key] += count
                self.order += [key] * count
                self.dealer.claimed(key, most, count)
                if self.pending[key]:
                    self.dealer.served(key, DUE)
                else:
                    self.dealer.drained(key)
        return claimed

    def held_by(self, **parts):
        return sum(
            count
            for key, count in self.leased.items()
            if all(getattr(lane_of(key), name) == value for name, value in parts.items())
        )

    def _allowance(self, lanes):
        rooms = []
        for key in lanes:
            if limit := lane_of(key).limit:
                whole, each = self.limits.get(limit, (None, None))
                rooms.append(Room(key, None, whole, None, None, each, None, None))
        return Allowance(rooms, [Leased(key, count, 0) for key, count in self.leased.items()])
