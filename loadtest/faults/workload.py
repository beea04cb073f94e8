"""Keeps creating, editing, pausing and cancelling jobs of every kind, at a steady rate of fires."""

import asyncio
import math
import random
import time
from collections.abc import Coroutine
from datetime import UTC, datetime

from loadtest.faults.evidence import HELD_TASK, RANKED, Cap, Hog, Order, Times, Work
from loadtest.faults.orders import MAX_RETRIES, Orders, Plan
from loadtest.faults.receivers import HOG_TASK, TASK
from tickwheel.domain.models import After, Overlap, When

_BURSTING = {
    "narrow": Cap(concurrency=3),
    "paced": Cap(rate=8, per=1.0),
    "narrow-keys": Cap(concurrency=4, per_key=Cap(concurrency=2)),
    "paced-keys": Cap(per_key=Cap(rate=2, per=1.0)),
    RANKED: Cap(concurrency=1),
}
_CUSTOMERS = {
    f"customer-{n}": Cap(concurrency=1) if n % 2 else Cap(rate=1, per=0.5) for n in range(300)
}
LIMITS = _BURSTING | _CUSTOMERS
KEYS = ("a", "b c", None)
PRIORITIES = (-10, 0, 10)

TICK = 0.25
# The shares of all fires that are one-offs, and of all jobs that are changed once created.
ONE_OFF_SHARE = 0.6
CHANGED_ONE_OFFS = 0.04
CHANGED_RECURRING = 0.4
# Each limit gets a burst of jobs this often: more than it lets start at once, and far fewer
# than it lets through in the time.
BURST_TICKS = 20
BURST = 12
RANKED_BURST = 4
# All the customers' limits get two jobs at one instant, this often.
CROWD_TICKS = 60
LONGEST_LIFE = 16
# Each batch of one-offs gets so many followers, and those as many of their own.
FOLLOWERS = 3
CHANGED_FOLLOWERS = 0.2
WIDEST = 30


class Workload:
    def __init__(self, orders: Orders, target: str, seed: int, rate: float) -> None:
        self.fires = 0.0  # about as many as have been ordered
        self._orders = orders
        self._target = target
        self._random = random.Random(f"workload {seed}")
        self._rate = rate

    async def run(self, stop: asyncio.Event) -> None:
        """Returns once all that it began has been answered."""
        began, one_offs, recurring = time.monotonic(), 0.0, 0.0  # fires that are owed
        async with asyncio.TaskGroup() as self._group:
            tick = 0
            while not stop.is_set():
                plans = []
                one_offs += self._rate * TICK * ONE_OFF_SHARE
                while one_offs > 0:
                    plans.append(self._one_off())
                    one_offs -= 1
                if tick % BURST_TICKS == 0:
                    plans += self._bursts()
                self._submit([*plans, self._holdable()], CHANGED_ONE_OFFS, generations=2)
                if tick % CROWD_TICKS == BURST_TICKS:
                    self._submit(self._crowd(), CHANGED_ONE_OFFS)

                plans = []
                recurring += self._rate * TICK * (1 - ONE_OFF_SHARE)
                while recurring > 0:
                    plans.append(plan := self._recurring())
                    first, step, last = plan.times.first, plan.times.step, plan.times.last
                    recurring -= ((last or first) - first) / (step or 1)
                self._submit(plans, CHANGED_RECURRING)
                tick += 1
                self.fires += self._rate * TICK
                await asyncio.sleep(began + tick * TICK - time.monotonic())

    def poison(self) -> Plan:
        """A job whose task kills its worker every time."""
        work = Work(next(self._orders.serials), seconds=0.1, poison=True)
        schedule, times = _once(0)
        return Plan(work, times, {"type": TASK, "schedule": schedule})

    def hog(self, kind: Hog, lease: float) -> Plan:
        """A job whose task is busy for longer than a lease, or never stops."""
        schedule, times = _once(0)
        fields: dict[str, object] = {
            "type": TASK if kind == "blocking" else HOG_TASK,
            "schedule": schedule,
        }
        if kind == "stuck":
            fields["timeout"] = "2s"
        seconds = 3600 if kind == "stuck" else lease + 3
        return Plan(Work(next(self._orders.serials), seconds=seconds, hog=kind), times, fields)

    def _one_off(self) -> Plan:
        dice = self._random
        seconds = dice.choices((0, 0.3, 1.5, 10), (85, 10, 4.8, 0.2))[0]
        failures = dice.choices((0, 1, 2, MAX_RETRIES + 9), (95, 3, 1, 1))[0]
        work = Work(next(self._orders.serials), 0, 0 if failures else seconds, failures)
        schedule, times = _once(dice.uniform(0, 4))
        fields = self._receiver(seconds) | {"schedule": schedule}
        return Plan(work, times, fields, priority=self._priority())

    def _holdable(self) -> Plan:
        """Its retry may fall under a hold too."""
        dice = self._random
        work = Work(next(self._orders.serials), failures=int(dice.random() < 0.2))
        schedule, times = _once(dice.uniform(0, 1))
        fields: dict[str, object] = {"type": HELD_TASK, "schedule": schedule}
        return Plan(work, times, fields, priority=self._priority())

    def _bursts(self) -> list[Plan]:
        when, dice = _once(1), self._random
        return [
            self._limited(limit, *when)._replace(
                key=dice.choice(KEYS) if cap.per_key else None,
                priority=dice.choice(PRIORITIES) if limit == RANKED else self._priority(),
            )
            for limit, cap in _BURSTING.items()
            for _ in range(RANKED_BURST if limit == RANKED else BURST)
        ]

    def _crowd(self) -> list[Plan]:
        when = _once(1)
        return [self._limited(limit, *when) for limit in _CUSTOMERS for _ in range(2)]

    def _limited(self, limit: str, schedule: dict[str, object], times: Times) -> Plan:
        work = Work(next(self._orders.serials), seconds=0.1)
        return Plan(work, times, self._receiver(0) | {"schedule": schedule}, limit=limit)

    def _priority(self) -> int:
        return self._random.choices(PRIORITIES, (1, 8, 1))[0]

    def _recurring(self) -> Plan:
        dice = self._random
        overlaps: tuple[Overlap, ...] = ("allow", "allow", "skip", "queue")
        overlap = dice.choice(overlaps)
        schedule, times = _repeating(dice, cron=dice.random() < 0.25)
        seconds = {"allow": 0, "skip": 1.2, "queue": 1.05}[overlap]
        failures = int(overlap != "queue" and dice.random() < 0.1)
        fields = {"schedule": schedule, "catchUp": dice.choice(("all", "latest"))}
        work = Work(next(self._orders.serials), 0, seconds, failures)
        return Plan(
            work, times, self._receiver(seconds) | fields, overlap, priority=self._priority()
        )

    def _receiver(self, seconds: float) -> dict[str, object]:
        webhook = self._random.random() < 0.15 and seconds < 1
        return {"target": self._target} if webhook else {"type": TASK}

    def _follower(self, orders: list[Order], dice: random.Random) -> Plan:
        conditions: tuple[When, ...] = ("succeeded", "succeeded", "failed", "finished")
        count = min(len(orders), dice.choice((1, 2, WIDEST)))
        after = After(
            [order.job_id for order in dice.sample(orders, count)], dice.choice(conditions)
        )
        work = Work(
            next(self._orders.serials), failures=dice.choices((0, MAX_RETRIES + 9), (4, 1))[0]
        )
        schedule, times = _once(dice.choice((0, 0, 2)))
        return Plan(work, times, {"type": TASK, "schedule": schedule}, after=after)

    def _submit(self, plans: list[Plan], changed: float, generations: int = 0) -> None:
        # Each batch has its own dice, so the order of answers does not change what a seed does.
        dice = random.Random(self._random.random())

        async def create(plans: list[Plan], changed: float, generations: int) -> None:
            orders = await self._orders.create(plans)
            for order in orders:
                if dice.random() < changed:
                    self._group.create_task(self._change(order, random.Random(dice.random())))
            if orders and generations:
                # Some of what they follow has ended by then, and some is just ending.
                await asyncio.sleep(dice.uniform(0, 3))
                followers = [self._follower(orders, dice) for _ in range(FOLLOWERS)]
                await create(followers, CHANGED_FOLLOWERS, generations - 1)

        if plans:
            self._group.create_task(create(plans, changed, generations))

    async def _change(self, order: Order, dice: random.Random) -> None:
        orders, times = self._orders, order.changes[0].times
        assert times is not None
        # Close to a due time, where a change races with the claim and the start.
        moment = (times.first + (times.step or 0) * dice.randrange(4)) / 1000
        await asyncio.sleep(moment + dice.gauss(0, dice.choice((0.02, 0.5))) - time.time())
        change: Coroutine[None, None, None]
        match dice.choice(("edit", "reschedule", "pause", "cancel")):
            case "edit":
                change = orders.edit(order)
            case "reschedule":
                new = _repeating(dice, cron=False) if times.step else _once(dice.uniform(1, 3))
                change = orders.reschedule(order, *new)
            case "pause":
                await orders.pause(order)
                await asyncio.sleep(dice.uniform(0, 3))
                change = orders.resume(order)
            case _:
                change = orders.cancel(order)
        await change


def _once(delay: float) -> tuple[dict[str, object], Times]:
    at = int((time.time() + delay) * 1000)
    return {"runAt": _instant(at)}, Times(at)


def _repeating(dice: random.Random, *, cron: bool) -> tuple[dict[str, object], Times]:
    """Each ends by itself: cancelling it would hide that it had stopped."""
    start = time.time() + 1
    if cron:
        first, step = math.ceil(start) * 1000, 1000
        schedule: dict[str, object] = {"cron": "* * * * * *"}
    else:
        first, step = int((start + dice.random()) * 1000), dice.choice((1000, 1000, 1500))
        schedule = {"every": f"{step}ms"}
    last = first + dice.randrange(LONGEST_LIFE // 2, LONGEST_LIFE) * 1000 + 250
    bounds = {"startAt": _instant(first), "endAt": _instant(last)}
    return schedule | bounds, Times(first, step, last)


def _instant(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
