"""Rules about `overlap`, limits and holds. Each yields its breaches."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from loadtest.faults.evidence import Cap, Order
from loadtest.faults.rules.case import Case, change_of, due, finished, named, started
from tickwheel.domain.models import Run


def overlap_holds(case: Case) -> Iterator[str]:
    for order in case.orders.values():
        fires = case.fires_of(order)
        begun = sorted((f for f in fires if f[0].started_at), key=lambda fire: started(fire[0]))
        for one, following in pairwise(begun if order.overlap != "allow" else ()):
            if started(following[0]) < finished(one[-1]):
                yield f"{named(following[0])} started before the fire before it was done"
            elif order.overlap == "queue" and due(following[0]) < due(one[0]):
                yield f"{named(following[0])} was overtaken in its queue"
        for skip in (fire[0] for fire in fires if fire[0].error_code == "overlap"):
            if order.overlap != "skip" or not any(
                _may_have_started(order, fire[0], finished(skip))
                and finished(fire[-1]) >= due(skip) / 1000 - 1
                for fire in begun
            ):
                yield f"{named(skip)} was skipped for no overlap"


def _may_have_started(order: Order, first: Run, by: float) -> bool:
    """A grant whose answer was lost is taken back if the job changes, and leaves no run."""
    return started(first) <= by or (
        due(first) / 1000 <= by
        and any(by <= c.answered and c.sent <= started(first) for c in order.changes[1:])
    )


def limits_hold(case: Case) -> Iterator[str]:
    for name, orders in _by_limit(case).items():
        yield from _excesses(case, orders, case.evidence.limits[name], f"the limit `{name}`")


def keys_hold(case: Case) -> Iterator[str]:
    """Jobs without a key share one."""
    for name, orders in _by_limit(case).items():
        if cap := case.evidence.limits[name].per_key:
            for key in dict.fromkeys(order.key for order in orders):
                own = [order for order in orders if order.key == key]
                yield from _excesses(case, own, cap, f"the key {key!r} of `{name}`")


def _by_limit(case: Case) -> dict[str, list[Order]]:
    orders = defaultdict(list)
    for order in case.orders.values():
        if order.limit:
            orders[order.limit].append(order)
    return orders


def _excesses(case: Case, orders: list[Order], cap: Cap, what: str) -> Iterator[str]:
    runs = sorted((run for order in orders for run in case.attempts_of(order)), key=started)
    ends: list[float] = []
    for n, run in enumerate(runs):
        ends = [end for end in ends if end > started(run)] + [finished(run)]
        if cap.concurrency and len(ends) > cap.concurrency:
            yield f"{named(run)} made {len(ends)} at once under {what}"
        if cap.rate and cap.per and n >= cap.rate:
            # Seconds since 1970 are exact to a microsecond at best.
            gap = started(run) - started(runs[n - cap.rate])
            if gap < cap.per - 1e-6:
                yield f"{named(run)} made {cap.rate + 1} in {gap:.3f} s under {what}"


def nothing_starts_on_hold(case: Case) -> Iterator[str]:
    runs = sorted(case.evidence.runs, key=started)
    for hold in case.evidence.holds:
        first = bisect_right(runs, hold.answered, key=started)
        for run in runs[first : bisect_left(runs, hold.kept, key=started)]:
            if hold.covers(run.type):
                late = started(run) - hold.answered
                yield f"{named(run)} started {late:.3f} s into a hold on `{hold.task}`"


def held_jobs_run(case: Case) -> Iterator[str]:
    """Every hold is lifted in the end, and a hold gives up no one-off."""
    for order in case.orders.values():
        job, times = case.jobs.get(order.job_id), order.changes[0].times
        if not job or not times or times.step or change_of(order, "cancel"):
            continue
        if any(first.error_code == "after" for first, *_ in case.fires_of(order)):
            continue  # a follower that was skipped
        if job.status not in ("SUCCEEDED", "FAILED") or not case.attempts_of(order):
            holds = (hold for hold in case.evidence.holds if hold.covers(job.type))
            if hold := next((hold for hold in holds if hold.lifted >= times.first / 1000), None):
                yield f"job {order.job_id} has not run since the hold on `{hold.task}` was lifted"
