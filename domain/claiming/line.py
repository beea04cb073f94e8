"""Lanes that wait for the same thing, in the order in which they get it.

Tenants take turns. Of a tenant's lanes, only those of the highest priority are served. Among them
the flows take turns, and then the lanes of each flow, so that 100,000 keys count as one against a
job of another task or one without a limit.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import islice
from operator import itemgetter

from ..firing.lanes import Lane, lane_of

Flow = tuple[int, str, bool, str]


def flow_of(lane: Lane) -> Flow:
    return lane.priority, lane.task, bool(lane.limit), lane.kind


class Line:
    __slots__ = ("_size", "_tenants")

    def __init__(self) -> None:
        self._tenants: dict[str, dict[Flow, OrderedDict[str, None]]] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        for flows in self._tenants.values():
            for keys in flows.values():
                yield from keys

    def add(self, key: str, *, first: bool = False) -> None:
        """The lane must not be in this line yet."""
        lane = lane_of(key)
        flows, flow = self._tenants.setdefault(lane.tenant, {}), flow_of(lane)
        if (keys := flows.get(flow)) is None:
            keys = flows[flow] = OrderedDict()
        keys[key] = None
        if first:
            keys.move_to_end(key, last=False)
        self._size += 1

    def remove(self, key: str) -> None:
        lane = lane_of(key)
        flows, flow = self._tenants[lane.tenant], flow_of(lane)
        del flows[flow][key]
        if not flows[flow]:
            del flows[flow]
        if not flows:
            del self._tenants[lane.tenant]
        self._size -= 1

    def below(self, lane: Lane) -> int:
        """How many of its tenant's lanes have a lower priority."""
        flows = self._tenants.get(lane.tenant, {})
        return sum([len(keys) for flow, keys in flows.items() if flow[0] < lane.priority])

    def deal(self, budget: int, offer: Callable[[str, int], int]) -> None:
        """Offers even parts of `budget` to the first lanes, which leave the line.

        `offer` says how much of its part the lane takes. What it leaves goes to later ones.
        """
        tenants = list(islice(self._tenants, budget))
        for tenants_left, tenant in zip(range(len(tenants), 0, -1), tenants, strict=True):
            part = -(-budget // tenants_left)
            budget -= part
            flows = self._tenants.pop(tenant)
            highest = max(flows)[0]
            served = [flow for flow in flows if flow[0] == highest][:part]
            for flows_left, flow in zip(range(len(served), 0, -1), served, strict=True):
                share = -(-part // flows_left)
                part -= share
                keys = flows.pop(flow)
                for lanes_left in range(min(share, len(keys)), 0, -1):
                    self._size -= 1
                    share -= offer(keys.popitem(last=False)[0], -(-share // lanes_left))
                part += share
                if keys:
                    flows[flow] = keys
            budget += part
            if flows:
                self._tenants[tenant] = flows

    def take(self, most: int) -> list[str]:
        """Some of the first lanes: at least one, unless the line is empty or `most` is 0."""
        taken: list[str] = []

        def offer(key: str, _: int) -> int:
            taken.append(key)
            return 1

        self.deal(most, offer)
        return taken

    def take_first(self, fits: Callable[[str], bool]) -> str | None:
        """Only the first lane of each flow is asked whether it fits."""
        for flows in self._tenants.values():
            for flow in sorted(flows, key=itemgetter(0), reverse=True):
                if fits(key := next(iter(flows[flow]))):
                    flows[flow] = flows.pop(flow)
                    self.remove(key)
                    return key
        return None
