"""The evidence, arranged for look-up."""

import math
from collections import defaultdict

from loadtest.faults.evidence import Change, Evidence, Order, Receipt
from tickwheel.domain.models import Run


class Case:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.orders = {order.job_id: order for order in evidence.orders}
        self.jobs = {job.job_id: job for job in evidence.jobs}
        self.dead = {letter.fire_id for letter in evidence.dead_letters}
        self.receipts: defaultdict[tuple[str, int | None], list[Receipt]] = defaultdict(list)
        for receipt in evidence.receipts:
            self.receipts[receipt.fire_id, receipt.fence].append(receipt)
        # Runs by job and fire, oldest first.
        self._fires: defaultdict[str, dict[str, list[Run]]] = defaultdict(dict)
        for run in sorted(evidence.runs, key=lambda run: (finished(run), started(run))):
            self._fires[run.job_id].setdefault(run.fire_id, []).append(run)

    def fires_of(self, order: Order) -> list[list[Run]]:
        return list(self._fires[order.job_id].values())

    def attempts_of(self, order: Order) -> list[Run]:
        """The runs that started, in that order."""
        runs = (run for fire in self.fires_of(order) for run in fire)
        return sorted((run for run in runs if run.started_at), key=started)

    def fires(self) -> list[tuple[Order, list[Run]]]:
        return [(order, fire) for order in self.orders.values() for fire in self.fires_of(order)]

    def receipts_of(self, run: Run) -> list[Receipt]:
        return self.receipts.get((run.fire_id, run.fence_token), [])


def started(run: Run) -> float:
    return run.started_at.timestamp() if run.started_at else math.inf


def finished(run: Run) -> float:
    return run.finished_at.timestamp() if run.finished_at else math.inf


def due(run: Run) -> int:
    """In milliseconds, as schedules are."""
    return round(run.scheduled_for.timestamp() * 1000)


def is_lost(run: Run) -> bool:
    return run.error_code in ("executor_lost", "interrupted")


def pid_of(run: Run) -> int:
    return int((run.worker_id or "").split("-")[-2])


def change_of(order: Order, action: str) -> Change | None:
    return next((change for change in order.changes if change.action == action), None)


def named(run: Run) -> str:
    return f"fire {run.fire_id} of job {run.job_id}, attempt {run.attempt}"
