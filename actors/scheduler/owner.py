"""The bucket owner: claims the fires of the tenants in this node's buckets as they fall due.

All that it knows is a cache. News makes it prompt, and every second it reads what lost news would
have told. The claim in Postgres decides, so two owners of one bucket waste work but break nothing.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence

from ...bus.queues import Queues
from ...domain.claiming.allowance import Rule
from ...domain.claiming.dealer import Dealer
from ...domain.claiming.packing import pack_size
from ...domain.claiming.pools import Pools
from ...domain.claiming.shares import Shares
from ...domain.firing.lanes import lane_of
from ...domain.firing.news import News
from ...domain.ids import BUCKETS, bucket_of_tenant
from ...store.database import Database
from ...store.fires.allowance import allowance_of
from ...store.fires.claim import Claimed, claim, describe
from ...store.fires.lanes import leased_by_lane
from ...store.stride import Stride
from ..membership import Membership
from .dispatch import dispatch
from .lookout import Lookout

BATCH = 1000
CHECK_INTERVAL = 1.0
RULES_PER_CHECK = 250
# What a round leaves unused goes to other lanes before new ones are let in, for so many seconds.
# Otherwise a trickle of urgent fires would keep all lower ones from the free slots.
SECOND_HELPINGS = 0.025
# With this many lanes in a round, asking which have more is cheaper than claiming from them again.
MANY_LANES = 4


class Owner:
    def __init__(self, db: Database, membership: Membership, queues: Queues, *, pack: bool) -> None:
        self.shares = Shares()
        self._db = db
        self._membership = membership
        self._queues = queues
        self._pack = pack
        self._lookout = Lookout(db, membership, "pending")
        self._lookout.wants = self._sees_its_own
        self._stride = Stride("claims", BATCH)
        self._roster = membership.roster
        self._freed_while_counting: Counter[str] | None = None
        self._take_over(range(0))
        membership.listeners.append(self._hear)

    async def run(self, stop: asyncio.Event) -> None:
        await self._lookout.run(stop, self._take_over, self._step)

    def _take_over(self, buckets: range) -> range:
        self._dealer = Dealer(self.shares, self._lookout.now() if buckets else 0)
        self._next_check = 0.0
        # These wait for the end of a round, so that no older answer can overwrite them.
        self._freed: Counter[str] = Counter()
        self._opened: set[Rule] = set()
        self._changed_limits: set[tuple[str, str]] = set()
        return range(BUCKETS)

    def _sees_its_own(self, key: str) -> bool:
        """Other owners' tenants count too, since they may share a pool with this one's."""
        lane = lane_of(key)
        self.shares.see(lane, self._lookout.now())
        return bucket_of_tenant(lane.tenant) in self._lookout.buckets

    def _hear(self, news: News) -> None:
        self._lookout.hear(news.pending)
        if not self._membership.clock.is_set:
            return
        shares, now = self.shares, self._lookout.now()
        for key in news.heads:
            shares.see(lane_of(key), now)
        freed = dict(news.ended)
        for key, change in news.leased.items():
            if change < 0:
                freed[key] = freed.get(key, 0) - change
            # This node's own claims were counted as they were dealt.
            if change < 0 or news.origin != self._membership.node_id:
                shares.add(key, change)
        for key, count in news.started.items():
            shares.start(key, count)
        for key, count in news.ended.items():
            if pair := shares.end(key, count, news.timeouts.get(key, 0), now):
                self._dealer.answers_again(pair)
        if self._freed_while_counting is not None:
            self._freed_while_counting.update(freed)
        if self._dealer.due.since and self._lookout.buckets:
            self._freed.update(freed)
            self._changed_limits.update(news.limits)
            self._opened.update([("limit", tenant, name, "") for tenant, name in news.limits])
            self._opened.update([("hold", tenant, task, "") for tenant, task in news.lifted])
            self._lookout.wake.set()

    async def _step(self) -> float:
        """Does what there is to do, and says for how long there will be nothing more."""
        self._follow_roster()
        if time.monotonic() >= self._next_check:
            await self._check()
        self._catch_up()
        dealer, lookout = self._dealer, self._lookout
        owners, began = max(1, len(self._roster.schedulers)), time.monotonic()
        while (wanted := dealer.deal(self._stride.size, owners, lookout.now())) is not None:
            used_up = bool(wanted) and await self._claim(wanted)
            if used_up or time.monotonic() - began > SECOND_HELPINGS:
                return 0
        idle = self._next_check - time.monotonic()
        opening = dealer.parking.next_deadline()
        return idle if opening is None else min(idle, opening - lookout.now())

    def _follow_roster(self) -> None:
        before, self._roster = self._roster, self._membership.roster
        if self._roster is not before and self._roster.executors != before.executors:
            self.shares.recount(Pools(self._roster.executors))
            self._dealer.regroup()

    def _catch_up(self) -> None:
        dealer = self._dealer
        dealer.admit(self._lookout.take_due())
        if dealer.parking.size:
            for key, count in self._freed.items():
                dealer.parking.free(lane_of(key), count)
            for rule in self._opened:
                dealer.parking.open(rule)
        self._freed.clear()
        self._opened.clear()
        if dealer.due.wants_a_sweep(dealer.parking.size):
            self._lookout.hurry()

    async def _check(self) -> None:
        """Counts the leases anew, and looks at some of the rules that lanes are parked for."""
        parking = self._dealer.parking
        doubted = parking.doubted(RULES_PER_CHECK)
        self._freed_while_counting = Counter()
        try:
            async with self._db.session() as session:
                allowance = await allowance_of(session, set(doubted.values()))
                self._freed_while_counting.clear()
                counts = await leased_by_lane(session)
            # What ended meanwhile may be subtracted twice: better to claim too much than to stall.
            leased = Counter({count.lane: count.running + count.claimed for count in counts})
            unstarted = {count.lane: count.claimed for count in counts}
            self.shares.recount(self.shares.pools, leased - self._freed_while_counting, unstarted)
        finally:
            self._freed_while_counting = None
        parking.learn(allowance, doubted)
        if self._changed_limits:
            parking.open_keys(self._changed_limits)
            self._changed_limits.clear()
        self._next_check = time.monotonic() + CHECK_INTERVAL

    async def _claim(self, wanted: dict[str, int]) -> bool:
        """One round. Says whether the lanes had all that they were dealt."""
        dealer, dealt = self._dealer, sum(wanted.values())
        with self._stride.taking(dealt):
            async with self._db.session() as session:
                # The ledger enforces limits. This spares it fires that it would send back.
                if limited := [key for key in wanted if lane_of(key).limit]:
                    wanted = dealer.within(await allowance_of(session, limited), wanted)
                claimed = await claim(session, wanted, dealer.due.since) if wanted else []
        counts = Counter([fire.lane for fire in claimed])
        for key, count in wanted.items():
            dealer.claimed(key, count, counts[key])
        await self._publish(claimed)
        await self._move_on(wanted, claimed, counts)
        return len(claimed) == dealt

    async def _publish(self, claimed: Sequence[Claimed]) -> None:
        async for part in describe(self._db, claimed):
            for task, fires in part.items():
                rate = self.shares.rate(self.shares.pools.widest(task), self._lookout.now())
                pack = pack_size(self._roster.slots(task), rate, len(fires)) if self._pack else 1
                await dispatch(self._db, self._queues, task, fires, pack)

    async def _move_on(
        self, wanted: dict[str, int], claimed: Sequence[Claimed], counts: Counter[str]
    ) -> None:
        """A lane that has more goes to the back of its line. Others sleep until their next."""
        dealer, lookout = self._dealer, self._lookout
        reached = {fire.lane: fire.due_at for fire in claimed}
        unsure = {}
        for key, count in wanted.items():
            if counts[key] == count and len(wanted) < MANY_LANES:
                dealer.served(key, reached[key])
            else:
                unsure[key] = dealer.due.since[key]
        following = await lookout.follow(unsure)
        now = lookout.now()
        for found in following:
            key, due_at = found.lane, found.due_at
            if due_at and found.hold:
                dealer.stopped(key, found.hold)
            elif due_at and due_at.timestamp() <= now and counts[key]:
                dealer.served(key, due_at)
            else:
                dealer.drained(key)
                if due_at:
                    lookout.expect(key, due_at, now)
