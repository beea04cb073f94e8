"""Rules about what the client was told. Each yields its breaches."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from loadtest.faults.evidence import Change, Order, Times
from loadtest.faults.rules.case import Case, change_of, due, named, started

# A node's idea of the Postgres time may be behind by one heartbeat's timeout. So this many
# seconds before a change, an occurrence may count as before it or after it.
CLOCK_LAG = 2.5


def nothing_lost(case: Case) -> Iterator[str]:
    serials = Counter(job.payload.serial for job in case.jobs.values())
    for order in case.orders.values():
        job = case.jobs.get(order.job_id)
        times = _terms(order)[-1].times
        if job is None:
            yield f"job {order.job_id} was acknowledged, and is gone"
        elif serials[order.work.serial] > 1:
            yield f"job {order.job_id} was created {serials[order.work.serial]} times"
        elif job.status not in ("SUCCEEDED", "FAILED", "CANCELLED"):
            yield f"job {order.job_id} is still {job.status}"
        elif job.payload.edition != max(change.edition for change in order.changes):
            yield f"job {order.job_id} has lost an edit"
        elif change_of(order, "cancel") or order.after:  # followers have rules of their own
            continue
        elif job.status == "CANCELLED":
            yield f"job {order.job_id} is cancelled, and nobody asked for that"
        elif not times.step and not any(due(run) == times.first for run in case.attempts_of(order)):
            yield f"job {order.job_id} was never attempted"


def nothing_early(case: Case) -> Iterator[str]:
    for order in case.orders.values():
        earliest = min(term.times.first for term in _terms(order))
        for run in case.attempts_of(order):
            first = min([started(run), *(receipt.at for receipt in case.receipts_of(run))])
            if (early := max(due(run), earliest) / 1000 - first) > 0:
                yield f"{named(run)} began {early:.3f} s early"


def changes_hold(case: Case) -> Iterator[str]:
    """Once a change is answered, no attempt is granted for what the job was before."""
    for order in case.orders.values():
        for change in order.changes[1:]:
            resume = change_of(order, "resume")
            for run in case.attempts_of(order):
                match change.action:
                    case "cancel":
                        wrong = True
                    case "pause":
                        wrong = resume is None or started(run) < resume.sent
                    case "edit":
                        wrong = any(r.work.edition < change.edition for r in case.receipts_of(run))
                    case "reschedule":  # a recurring job keeps the fires that had fallen due
                        new = change.times
                        wrong = new is not None and not new.step and due(run) != new.first
                        if new and order.after:  # it is due once it is free, if that is later
                            wrong = due(run) < new.first
                    case _:
                        wrong = False
                if wrong and started(run) > change.answered:
                    yield f"{named(run)} ignored the {change.action} that was answered before"


def recurring_jobs_go_on(case: Case) -> Iterator[str]:
    """Each occurrence is in history once, as a fire or as part of a row that says why not."""
    for order in case.orders.values():
        terms = _terms(order)
        if not terms[0].times.step:
            continue
        seen: Counter[int] = Counter()
        for first, *_ in case.fires_of(order):
            at = due(first)
            if not (term := next((term for term in terms if at in term.allowed), None)):
                yield f"job {order.job_id} forked: {first.scheduled_for} is not on its schedule"
                continue
            step = term.allowed.step
            seen.update(range(at, at + first.count * step, step))
        if twice := [at for at, count in seen.items() if count > 1]:
            yield f"job {order.job_id} forked: the occurrence at {twice[0]} ms is there twice"
        if missing := [at for term in terms for at in term.required if at not in seen]:
            yield f"job {order.job_id} lacks {len(missing)} occurrences, from {missing[0]} ms on"


class _Term(NamedTuple):
    """A schedule, from the change that set it to the one that ended it."""

    times: Times
    opened: Change
    closed: Change | None

    @property
    def required(self) -> range:
        end = self.closed.sent - CLOCK_LAG if self.closed else math.inf
        return self._between(self.opened.answered, end)

    @property
    def allowed(self) -> range:
        end = self.closed.answered if self.closed else math.inf
        return self._between(self.opened.sent - CLOCK_LAG, end)

    def _between(self, start: float, end: float) -> range:
        first, step, last = self.times.first, self.times.step or 1, self.times.last or 0
        first += max(0, math.ceil((start * 1000 - first) / step)) * step
        return range(first, math.floor(min(end * 1000, last)) + 1, step)


def _terms(order: Order) -> list[_Term]:
    turns = [change for change in order.changes if change.times or change.action == "cancel"]
    return [
        _Term(opened.times, opened, closed)
        for opened, closed in zip(turns, [*turns[1:], None], strict=True)
        if opened.times
    ]
