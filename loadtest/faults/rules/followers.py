"""Rules about jobs that follow jobs. Each yields its breaches."""

import math
from collections.abc import Iterator

from loadtest.faults.evidence import Order
from loadtest.faults.rules.case import Case, change_of, finished, started
from tickwheel.domain.models import After

_FINISHED = ("SUCCEEDED", "FAILED", "CANCELLED")


def none_is_early_doubled_or_left(case: Case) -> Iterator[str]:
    for order, after in _followers(case):
        fires, name = case.fires_of(order), f"the follower {order.job_id}"
        free = max(_ended(case, case.orders[job_id]) for job_id in after.jobs)
        # Like any one-off, one that is rescheduled after its time gets another fire.
        if len(fires) > 1 + bool(change_of(order, "reschedule")):
            yield f"{name} has {len(fires)} fires"
        for first, *_ in fires:
            if min(started(first), finished(first)) < free:
                yield f"{name} did not wait for all that it follows"
        if free < math.inf and not fires and not change_of(order, "cancel"):
            yield f"{name} was left waiting"


def conditions_hold(case: Case) -> Iterator[str]:
    for order, after in _followers(case):
        endings = {_status(case, job_id) for job_id in after.jobs}
        runs = {"succeeded": endings == {"SUCCEEDED"}, "failed": "FAILED" in endings}
        unrun = "FAILED" if "FAILED" in endings else "CANCELLED"
        name = f"the follower {order.job_id}, after {sorted(endings)} and with `{after.when}`,"
        for first, *_ in case.fires_of(order):
            if (skipped := first.error_code == "after") == runs.get(after.when, True):
                yield f"{name} {'was skipped' if skipped else 'got its fire'}"
            elif skipped and (status := _status(case, order.job_id)) != unrun:
                yield f"{name} ended as {status}"


def _followers(case: Case) -> list[tuple[Order, After]]:
    return [(order, order.after) for order in case.orders.values() if order.after]


def _status(case: Case, job_id: str) -> str:
    """No job of a fault run is replayed, so its last ending is its first."""
    return case.jobs[job_id].status if job_id in case.jobs else "gone"


def _ended(case: Case, order: Order) -> float:
    """The earliest that it can have."""
    if (status := _status(case, order.job_id)) not in _FINISHED:
        return math.inf
    runs = [run for fire in case.fires_of(order) for run in fire]
    cancel = change_of(order, "cancel")
    if cancel and status == "CANCELLED" and all(run.error_code != "after" for run in runs):
        return cancel.sent
    return max(map(finished, runs), default=-math.inf)
