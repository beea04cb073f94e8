"""Rules about each fire's attempts. Each yields its breaches."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from loadtest.faults.evidence import Hog, Order
from loadtest.faults.rules.case import Case, change_of, finished, is_lost, named, pid_of, started
from tickwheel.domain.firing.retries import MAX_LOSSES
from tickwheel.domain.models import Run

# A request that was on its way when a fault ended can still start an attempt this much later.
IN_FLIGHT = 10.0


def logs_agree(case: Case) -> Iterator[str]:
    """The receivers saw what history says, and nothing else."""
    runs = {(run.fire_id, run.fence_token): run for run in case.evidence.runs}
    for (fire_id, fence), receipts in case.receipts.items():
        receipt, run = receipts[0], runs.get((fire_id, fence))
        if run is None:
            yield f"fire {fire_id} arrived under fence {fence}, which history does not have"
        elif len(receipts) > 1:
            yield f"{named(run)} arrived {len(receipts)} times under one fence"
        elif receipt.attempt != run.attempt:
            yield f"{named(run)} arrived as attempt {receipt.attempt}"
        elif receipt.at < started(run) or (receipt.at > finished(run) and not is_lost(run)):
            yield f"{named(run)} arrived outside the time that history gives for it"
        elif run.status == "SUCCEEDED" and receipt.attempt <= receipt.work.failures:
            yield f"{named(run)} failed, and history says that it succeeded"
    for run in case.evidence.runs:
        if run.status == "SUCCEEDED" and not case.receipts_of(run):
            yield f"{named(run)} succeeded without arriving"


def one_outcome(case: Case) -> Iterator[str]:
    for order, runs in case.fires():
        last = runs[-1]
        outcomes: list[str] = [
            run.status for run in runs if run.status not in ("FAILED", "TIMED_OUT")
        ]
        if last.fire_id in case.dead:
            outcomes.append("FAILED")
        # An attempt that fails after its job was cancelled or moved is neither retried nor dead.
        dropped = change_of(order, "cancel") or change_of(order, "reschedule")
        if "RUNNING" in outcomes:
            yield f"{named(last)} is still running"
        elif len(outcomes) > 1:
            yield f"{named(last)} has the outcomes {' and '.join(outcomes)}"
        elif not outcomes and not (dropped and dropped.sent < finished(last)):
            yield f"{named(last)} failed, and was neither retried nor kept as a dead letter"
        elif outcomes and last.fire_id not in case.dead and last.status != outcomes[0]:
            yield f"{named(last)} came after the outcome {outcomes[0]}"


def fences_grow(case: Case) -> Iterator[str]:
    fences = Counter(run.fence_token for run in case.evidence.runs if run.started_at)
    for fence, count in fences.items():
        if count > 1:
            yield f"fence {fence} was given out {count} times"
    for _, runs in case.fires():
        for one, following in pairwise(sorted((r for r in runs if r.started_at), key=started)):
            if (following.fence_token or 0) <= (one.fence_token or 0):
                yield f"{named(following)} has no higher fence than the attempt before"
            elif started(following) < finished(one):
                yield f"{named(following)} started while the fence before was still current"


def repeats_are_explained(case: Case) -> Iterator[str]:
    """An attempt that was not told to fail ends badly only if its own executor was hit."""
    for run in _unexplained(case):
        yield f"{named(run)} ended with no fault at its executor: {run.error}"


def busy_workers_repeat_nothing(case: Case) -> Iterator[str]:
    """A task that holds the GIL or blocks the loop is no fault of its worker."""
    busy = _hogs(case, "busy", "blocking")
    for run in _unexplained(case):
        if hog := next((hog for hog in busy if _together(hog, run)), None):
            yield f"{named(run)} was repeated while its worker was busy with fire {hog.fire_id}"


def stuck_tasks_are_ended(case: Case) -> Iterator[str]:
    for run in _hogs(case, "stuck"):
        if run.status in ("RUNNING", "SUCCEEDED"):
            yield f"{named(run)} was stuck, and is {run.status}"


def _unexplained(case: Case) -> Iterator[Run]:
    poisoned, stuck = _poisoned(case), _hogs(case, "stuck")
    faults = case.evidence.faults + case.evidence.stalls
    for order, runs in case.fires():
        for run in runs:
            if not is_mishap(order, run) or (pid := pid_of(run)) in poisoned:
                continue
            start, end = started(run), finished(run)
            hit = any(
                pid in fault.pids and fault.began <= end and start <= fault.ended + IN_FLIGHT
                for fault in faults
            )
            # The process of a stuck task is replaced, which cuts short what still runs in it.
            replaced = run.error_code == "interrupted" and any(_together(s, run) for s in stuck)
            timed_out = order.work.hog == "stuck" and run.error_code == "timeout"
            if not (hit or replaced or timed_out):
                yield run


def _hogs(case: Case, *kinds: Hog) -> list[Run]:
    orders = (order for order in case.orders.values() if order.work.hog in kinds)
    return [run for order in orders for run in case.attempts_of(order) if run.attempt == 1]


def _together(one: Run, other: Run) -> bool:
    overlap = started(one) <= finished(other) and started(other) <= finished(one)
    return one.worker_id == other.worker_id and overlap


def dead_letters_are_earned(case: Case) -> Iterator[str]:
    poisoned = _poisoned(case)
    for order, runs in case.fires():
        last, losses = runs[-1], [run for run in runs if run.error_code == "executor_lost"]
        failures = sum(run.status in ("FAILED", "TIMED_OUT") and not is_lost(run) for run in runs)
        spent = failures > order.max_retries or len(losses) >= MAX_LOSSES
        if failures > order.max_retries + 1 or len(losses) > MAX_LOSSES:
            yield f"{named(last)} was one too many"
        elif last.fire_id not in case.dead:
            continue
        elif not spent:
            yield f"{named(last)} became a dead letter with retries left"
        elif len(losses) == MAX_LOSSES and not order.work.poison:
            killers = {poisoned.get(pid_of(run)) for run in losses}
            if len(killers) == 1 and None not in killers:
                yield f"{named(last)} was taken to the dead letters by fire {killers.pop()}"


def nothing_crashes(case: Case) -> Iterator[str]:
    poisoned = _poisoned(case)
    for ending in case.evidence.exits:
        if ending.pid not in poisoned:
            yield f"{ending.name} (process {ending.pid}) exited with status {ending.status}"
    yield from case.evidence.errors


def is_mishap(order: Order, run: Run) -> bool:
    ordered = run.status == "FAILED" and run.attempt <= order.work.failures
    return run.status in ("FAILED", "TIMED_OUT") and not ordered


def _poisoned(case: Case) -> dict[int, str]:
    """The workers that a poisonous fire reached, and which one."""
    return {
        pid_of(run): run.fire_id
        for order in case.orders.values()
        if order.work.poison
        for run in case.attempts_of(order)
        if case.receipts_of(run)
    }
