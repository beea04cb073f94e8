"""How long fires took to arrive: from their due time, and from the end of their last fault."""

from collections.abc import Iterable, Iterator

from loadtest.faults.evidence import HELD_TASK, Held, Phase
from loadtest.faults.rules.case import Case, due, finished, started
from loadtest.faults.rules.fires import is_mishap
from tickwheel.domain.models import WEBHOOK

# These stop no fire, so none may count from their end.
_HARMLESS = ("step-clock", "distant-postgres")


def in_phase(case: Case, phase: Phase) -> Iterator[float]:
    """From due time to the arrival of the attempt that succeeded, where nothing else held it.

    A fire that was already late when a hold began still counts, less the time of that hold.
    """
    for order, runs in case.fires():
        last = runs[-1]
        plain = order.overlap == "allow" and not order.limit and not order.work.failures
        if (
            not plain
            or len(order.changes) > 1
            or last.status != "SUCCEEDED"
            or last.type == HELD_TASK
        ):
            continue
        since = max(due(last) / 1000, order.changes[0].answered)
        holds = [h for h in case.evidence.holds if h.lifted >= since and h.covers(last.type)]
        if any(hold.sent <= since for hold in holds):
            continue
        # An attempt that runs on into the next scenario would bring in its faults.
        starts = [started(run) for run in runs if run.started_at and started(run) <= phase.ended]
        if max([since, *starts]) + order.work.seconds > phase.ended:
            continue
        for receipt in case.receipts_of(last):
            if receipt.at >= phase.began:
                yield receipt.at - since - _held(holds, since, receipt.at)


def after_faults(case: Case) -> Iterator[float]:
    """To the arrival of each fire's first attempt that no fault cut short, less its time on hold.

    It counts from the latest of its due time, its job's last change, and the end of each fault
    that began before that arrival. A fire that waits for its limit or its turn is left out.
    """
    of_webhooks, of_tasks = _spans(case, workers=False), _spans(case, workers=True)
    for order, runs in case.fires():
        run = next((run for run in runs if not is_mishap(order, run)), None)
        if run is None or order.limit or order.overlap != "allow":
            continue
        for receipt in case.receipts_of(run):
            at, spans = receipt.at, of_webhooks if run.type == WEBHOOK else of_tasks
            changes = [change.answered for change in order.changes if change.sent <= at]
            ends = [ended for began, ended in spans if began <= at]
            since = min(at, max([due(run) / 1000, *changes, *ends]))
            holds = (h for h in case.evidence.holds if h.lifted >= since and h.covers(run.type))
            yield max(0, at - since - _held(holds, since, at))


def _spans(case: Case, *, workers: bool) -> list[tuple[float, float]]:
    """When each fault began and ended. A bad task is one while it runs, not when it is ordered."""
    spans = [
        (fault.began, fault.ended)
        for fault in case.evidence.faults
        if fault.kind not in _HARMLESS
        and fault.target != "workers"
        and (workers or not fault.target.startswith("worker"))
    ]
    for order in case.orders.values() if workers else ():
        if order.work.hog:
            spans += [(started(run), finished(run)) for run in case.attempts_of(order)[:1]]
        elif order.work.poison:
            runs = case.attempts_of(order)
            spans += [(got.at, got.at) for run in runs for got in case.receipts_of(run)]
    return spans


def _held(holds: Iterable[Held], since: float, until: float) -> float:
    return sum(max(0, min(hold.lifted, until) - max(hold.sent, since)) for hold in holds)
