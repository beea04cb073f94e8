"""How many fires each lane of a queue may claim.

A backlog stays in Postgres: only what executors can start soon is claimed. Free slots are dealt
out evenly, first among tenants and then among each tenant's lanes.

Where a queue is shared, nobody may take the last of it, since a slot cannot be taken back from a
hanging endpoint. A tenant may hold TENANT_SHARE times what it leaves free, and a webhook host
HOST_SHARE times what it leaves free of its tenant's allowance. So one tenant alone gets 3/4 of
the slots and one host 1/4, and each further one that hangs still leaves some for the others.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..firing.lanes import lane_of

TENANT_SHARE = 3.0
HOST_SHARE = 0.5
# A queue that nobody shares is claimed ahead by this many seconds of its measured rate.
LOOK_AHEAD = 0.2
# A packed message is at most this many seconds of one executor's measured work.
PACK_SECONDS = 0.04
LARGEST_PACK = 250


class QueueLoad(NamedTuple):
    slots: tuple[int, ...]  # the concurrency of each live executor
    leased: Mapping[str, int]  # by lane, over all owners
    rate: float  # attempts that end per second
    shared: bool


def allot(load: QueueLoad, lanes: Iterable[str], owners: int, most: int) -> dict[str, int]:
    """This owner's part of the free slots, `most` in all. Earlier lanes are served first."""
    ahead = 0 if load.shared else int(load.rate * LOOK_AHEAD)
    free = sum(load.slots) + ahead - sum(load.leased.values())
    # While half of the look-ahead is left no executor is idle, and a later claim is a larger one.
    if free <= ahead // 2 or not load.slots:
        return {}
    held: Counter[str] = Counter()
    for lane, count in load.leased.items():
        held[lane_of(lane).tenant] += count
    by_tenant: dict[str, list[str]] = {}
    for lane in lanes:
        by_tenant.setdefault(lane_of(lane).tenant, []).append(lane)

    budget = min(most, math.ceil(free / owners))
    allotted = {}
    for done, tenant in enumerate(sorted(by_tenant, key=held.__getitem__)):
        allowance = _cap(TENANT_SHARE, free, held[tenant]) if load.shared else free
        part = min(math.ceil(allowance / owners), math.ceil(budget / (len(by_tenant) - done)))
        waiting = sorted(by_tenant[tenant], key=lambda lane: load.leased.get(lane, 0))
        for served, lane in enumerate(waiting):
            count = math.ceil(part / (len(waiting) - served))
            if lane_of(lane).host:
                cap = _cap(HOST_SHARE, allowance, load.leased.get(lane, 0))
                count = min(count, math.ceil(cap / owners))
            if count > 0:
                allotted[lane] = count
                part, allowance = part - count, allowance - count
                budget, free = budget - count, free - count
    return allotted


def pack_size(load: QueueLoad, fires: int) -> int:
    """How many of `fires` may share a message without one waiting while an executor is idle."""
    if not (executors := len(load.slots)):
        return 1
    by_rate = int(load.rate / executors * PACK_SECONDS)
    return max(1, min(by_rate, math.ceil(fires / executors), min(load.slots), LARGEST_PACK))


def _cap(share: float, free: int, held: int) -> int:
    """The most that can be added while `held + added <= share * (free - added)`; one to begin."""
    added = int((share * free - held) / (1 + share))
    return max(added, 1 if held <= 0 < free else 0)
