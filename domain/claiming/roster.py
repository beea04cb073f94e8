"""Who is alive, and which node owns which buckets."""

from datetime import datetime

from msgspec import Struct

from ..ids import BUCKETS


class NodeEntry(Struct, frozen=True):
    id: str
    roles: list[str]
    buckets: int
    started_at: datetime


class ExecutorEntry(Struct, frozen=True):
    id: str
    tasks: list[str]
    concurrency: int
    started_at: datetime


class Roster:
    def __init__(
        self, nodes: list[NodeEntry], executors: list[ExecutorEntry], offered: list[str]
    ) -> None:
        self.nodes = nodes
        self.schedulers = sorted(node.id for node in nodes if "scheduler" in node.roles)
        self.offered = frozenset(offered)  # every task that an executor ever offered
        self.executors: dict[str, list[ExecutorEntry]] = {}  # by task
        for executor in executors:
            for task in executor.tasks:
                self.executors.setdefault(task, []).append(executor)

    def slots(self, task: str) -> tuple[int, ...]:
        return tuple(executor.concurrency for executor in self.executors.get(task, ()))

    def buckets_of(self, node_id: str) -> range:
        """Every node works out the same even split from the same list of schedulers."""
        if node_id not in self.schedulers:
            return range(0)
        place, count = self.schedulers.index(node_id), len(self.schedulers)
        return range(BUCKETS * place // count, BUCKETS * (place + 1) // count)
