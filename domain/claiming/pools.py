"""Which tasks draw on the same slots."""

from collections.abc import Mapping, Sequence

from .roster import ExecutorEntry

# Some tasks, standing for the slots of all the executors that offer any of them.
Pool = frozenset[str]


class Pools:
    def __init__(self, executors: Mapping[str, Sequence[ExecutorEntry]]) -> None:
        """`executors` are by task."""
        self.slots: dict[Pool, int] = {}
        # A task's first pool has all the tasks that are linked to it by common executors. If only
        # some of their executors offer it, those are a second pool.
        self.of: dict[str, tuple[Pool, ...]] = {}
        concurrency = {e.id: e.concurrency for offering in executors.values() for e in offering}
        alike: dict[frozenset[str], set[str]] = {}
        for task, offering in executors.items():
            alike.setdefault(frozenset(executor.id for executor in offering), set()).add(task)
        linked: dict[frozenset[str], Pool] = {}
        for ids, tasks in alike.items():
            others = [other for other in linked if not ids.isdisjoint(other)]
            pool = Pool(tasks).union(*(linked.pop(other) for other in others))
            linked[ids.union(*others)] = pool
        for ids, pool in linked.items():
            self.slots[pool] = sum(concurrency[one] for one in ids)
            self.of |= dict.fromkeys(pool, (pool,))
        for ids, tasks in alike.items():
            if ids not in linked:
                self.slots[narrow := Pool(tasks)] = sum(concurrency[one] for one in ids)
                self.of |= {task: (*self.of[task], narrow) for task in tasks}

    def widest(self, task: str) -> Pool:
        """For a task that nobody offers, a pool without slots."""
        return self.of[task][0] if task in self.of else Pool([task])
