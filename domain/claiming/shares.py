"""Who holds how many slots, and how many more each may take.

A backlog stays in Postgres: only what executors can start soon is claimed. And since a slot cannot
be taken back from an attempt that hangs, nobody may take the last of a shared pool. Each lease
counts towards some shares, and a share may hold so many times what it leaves free. With a factor
of 3, one alone gets 3/4 of the slots, and each further one still leaves some for the others.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..firing.lanes import BULK_OF, Lane, lane_of
from ..models import WEBHOOK
from .hosts import Hosts, Pair, Standing
from .pools import Pool, Pools

Kind = Literal[
    "pool", "bulk", "tenant", "pair", "host", "doubts", "its doubts", "doubted", "hung", "hangs"
]
FACTORS: dict[Kind, float] = {
    "tenant": 3,
    # Webhooks. A tenant's attempts at one host, against what that leaves of the tenant's share:
    "pair": 1 / 2,
    # All attempts at one host:
    "host": 3,
    # Those at hosts that are not known to answer their tenant: all, a tenant's, and a host's. The
    # first attempt of a pair may go to twice the factor, so that a new host gets its chance.
    "doubts": 3,
    "its doubts": 1,
    "doubted": 1 / 2,
    # Those at hosts that are known to hang for their tenant: all, and a host's.
    "hung": 1 / 3,
    "hangs": 1 / 15,
}
OF_SLOTS: frozenset[Kind] = frozenset(["pool", "tenant"])
_OF_DOUBT: frozenset[Kind] = frozenset(["doubts", "its doubts", "doubted"])

# Whatever is published waits behind the large payloads in its queue. So a pool has only 8 MiB of
# them claimed and not started.
BULK_IN_QUEUE = 128
# A pool that nobody shares is claimed ahead by this many seconds of its measured rate.
LOOK_AHEAD = 0.2
# A tenant shares a pool for this many seconds after its last fire there.
TENANT_MEMORY = 3600.0
# Rates are averaged over about this many seconds.
_RATE_MEMORY = 0.25

# The kind, the pool, and the tenant and the host if it is theirs.
Share = tuple[Kind, Pool, str, str]


class Shortage(NamedTuple):
    """What a lane waits for."""

    share: Share
    first_try: bool = False
    priority: int = 0  # of the lane, if that is why it gets no look-ahead


class Shares:
    def __init__(self) -> None:
        self.pools = Pools({})
        self._hosts = Hosts()
        self._leased: dict[str, int] = {}  # by lane, over all owners
        self._queued: dict[str, int] = {}  # those among them that are large and have not started
        self._held: dict[Share, int] = {}
        self._priorities: dict[Pool, Counter[int]] = {}  # of the leases
        self._rates: dict[Pool, tuple[float, float]] = {}  # attempts that end a second, and when
        self._guests: dict[str, dict[str, float]] = {}  # by task: its last two tenants, and when
        self._ahead: dict[Pool, int | None] = {}  # None for one that is shared
        self._now = 0.0

    def leased(self) -> int:
        return sum(self._leased.values())

    def recount(
        self,
        pools: Pools,
        leased: Mapping[str, int] | None = None,
        unstarted: Mapping[str, int] | None = None,
    ) -> None:
        """Starts afresh from a count in Postgres, or with the same leases in other pools."""
        leased, queued = self._leased if leased is None else leased, self._queued
        self.pools, self._leased, self._queued, self._held, self._priorities = pools, {}, {}, {}, {}
        self._rates = {pool: rate for pool, rate in self._rates.items() if pool in pools.slots}
        for key, count in leased.items():
            self._lease(key, count)
        # The count may be older than the news of a start, so it only corrects downwards.
        for key, count in queued.items():
            self._queue(key, count if unstarted is None else min(count, unstarted.get(key, 0)))

    def add(self, key: str, change: int) -> None:
        """More of a lane's fires are claimed, or fewer."""
        self._lease(key, change)
        if lane_of(key).kind in BULK_OF:
            self._queue(key, change)

    def start(self, key: str, count: int) -> None:
        """Fires with large payloads have left their queue."""
        self._queue(key, -count)

    def end(self, key: str, count: int, timeouts: int, now: float) -> Pair | None:
        """Attempts have ended. Gives their tenant and host if it has begun to answer."""
        self._lease(key, -count)
        lane = lane_of(key)
        for pool in self.pools.of.get(lane.task, ()):
            self._rates[pool] = (self.rate(pool, now) + count / _RATE_MEMORY, now)
        if not lane.host:
            return None
        pair, pool = (lane.tenant, lane.host), self.pools.widest(lane.task)
        before = self._hosts.standing(pair)
        self._hosts.note(pair, answers=count - timeouts, timeouts=timeouts)
        if (after := self._hosts.standing(pair)) == before:
            return None
        if held := self._held.get(("pair", pool, *pair)):
            self._count(_shares_by_standing(pool, pair, before), -held)
            self._count(_shares_by_standing(pool, pair, after), held)
        return pair if after == "answers" else None

    def see(self, lane: Lane, now: float) -> None:
        """The tenant has a fire for the task."""
        guests = self._guests.setdefault(lane.task, {})
        guests[lane.tenant] = now
        if len(guests) > 2:
            del guests[min(guests, key=guests.__getitem__)]

    def begin_round(self, now: float) -> None:
        self._now = now
        self._ahead.clear()

    def rate(self, pool: Pool, now: float) -> float:
        rate, then = self._rates.get(pool, (0.0, now))
        return rate * math.exp(min(0, then - now) / _RATE_MEMORY)

    def budget(self, pool: Pool, owners: int) -> int:
        """How many fires this owner may claim for the pool at once."""
        free, ahead = self._free(pool), self._look_ahead(pool)
        if ahead is None:
            return max(0, math.ceil(free / owners))
        # While half of the look-ahead is left no executor is idle, and a later claim is larger.
        return free + ahead if free + ahead > ahead // 2 else 0

    def allow(self, lane: Lane, count: int) -> int | Shortage:
        """How many of `count` fires the lane may claim, or why none."""
        pools = self.pools.of[lane.task]
        first_try = bool(lane.host) and ("pair", pools[0], lane.tenant, lane.host) not in self._held
        for share in self._shares_of(lane):
            if (room := self.room(share, False, lane.priority)) <= 0:
                if not (first_try and share[0] in _OF_DOUBT):
                    return Shortage(share, False, lane.priority if share[0] == "pool" else 0)
                if (room := min(1, self.room(share, True, 0))) <= 0:
                    return Shortage(share, True)
            count = min(count, room)
        if bulk := BULK_OF.get(lane.kind):
            if (room := self.room(share := ("bulk", pools[-1], "", ""), False, 0)) <= 0:
                return Shortage(share)
            count = min(count, -(-room // bulk))
        return count

    def has_slot(self, key: str) -> bool:
        """Whether the lane's tenant may take one more slot for its task."""
        lane = lane_of(key)
        shares = [share for share in self._shares_of(lane) if share[0] in OF_SLOTS]
        return bool(shares) and all(self.room(share, False, lane.priority) > 0 for share in shares)

    def room(self, share: Share, first_try: bool, priority: int) -> int:
        kind, pool, tenant, _ = share
        if kind == "bulk":
            return BULK_IN_QUEUE - self._held.get(share, 0)
        free, ahead = self._free(pool), self._look_ahead(pool)
        if ahead is not None:
            # An executor takes from each task's queue in turn, whatever the fires' priority.
            outranked = kind == "pool" and len(pool) > 1 and self._is_outranked(pool, priority)
            return free if outranked else free + ahead
        if kind == "pool":
            return free
        if kind == "pair":
            free = self.room(("tenant", pool, tenant, ""), False, 0)
        factor, held = FACTORS[kind] * (1 + first_try), self._held.get(share, 0)
        # The most that keeps `held + added <= factor * (free - added)`, and one to begin with.
        return max(int((factor * free - held) / (1 + factor)), int(held == 0 < free))

    def _lease(self, key: str, change: int) -> None:
        if not (change := _changed(self._leased, key, change)):
            return
        lane = lane_of(key)
        self._count(self._shares_of(lane), change)
        if pools := self.pools.of.get(lane.task):
            if pools[0] not in self._priorities:
                self._priorities[pools[0]] = Counter()
            self._priorities[pools[0]][lane.priority] += change

    def _queue(self, key: str, change: int) -> None:
        lane, change = lane_of(key), _changed(self._queued, key, change)
        if change and (pools := self.pools.of.get(lane.task)):
            self._count([("bulk", pools[-1], "", "")], change * BULK_OF[lane.kind])

    def _free(self, pool: Pool) -> int:
        return self.pools.slots[pool] - self._held.get(("pool", pool, "", ""), 0)

    def _look_ahead(self, pool: Pool) -> int | None:
        if pool not in self._ahead:
            widest, since = self.pools.widest(next(iter(pool))), self._now - TENANT_MEMORY
            tenants = {
                tenant
                for task in widest
                for tenant, seen in self._guests.get(task, {}).items()
                if seen > since
            }
            shared = WEBHOOK in pool or len(tenants) > 1
            self._ahead[pool] = None if shared else int(self.rate(pool, self._now) * LOOK_AHEAD)
        return self._ahead[pool]

    def _is_outranked(self, pool: Pool, priority: int) -> bool:
        leases = self._priorities.get(pool, ())
        return any(other > priority and self._priorities[pool][other] for other in leases)

    def _shares_of(self, lane: Lane) -> list[Share]:
        shares: list[Share] = []
        pools = self.pools.of.get(lane.task, ())
        for pool in pools:
            shares += ("pool", pool, "", ""), ("tenant", pool, lane.tenant, "")
        if lane.host and pools:
            pool, pair = pools[0], (lane.tenant, lane.host)
            shares += ("pair", pool, *pair), ("host", pool, "", lane.host)
            shares += _shares_by_standing(pool, pair, self._hosts.standing(pair))
        return shares

    def _count(self, shares: list[Share], change: int) -> None:
        held = self._held
        for share in shares:
            if (count := held.pop(share, 0) + change) > 0:
                held[share] = count


def _changed(counts: dict[str, int], key: str, change: int) -> int:
    """Changes a count, but not to below zero, and says by how much."""
    before = counts.pop(key, 0)
    if (after := before + change) > 0:
        counts[key] = after
        return change
    return -before


def _shares_by_standing(pool: Pool, pair: Pair, standing: Standing) -> list[Share]:
    if standing == "answers":
        return []
    tenant, host = pair
    shares: list[Share] = []
    if standing == "hangs":
        shares += ("hangs", pool, "", host), ("hung", pool, "", "")
    shares += ("doubted", pool, "", host), ("its doubts", pool, tenant, "")
    return [*shares, ("doubts", pool, "", "")]
