"""Rules about `overlap` and limits. Each yields its breaches."""

from collections.abc import Iterator
from itertools import pairwise

from loadtest.faults.rules.case import Case, due, finished, named, started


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
                started(fire[0]) <= finished(skip) and finished(fire[-1]) >= due(skip) / 1000 - 1
                for fire in begun
            ):
                yield f"{named(skip)} was skipped for no overlap"


def limits_hold(case: Case) -> Iterator[str]:
    for name, cap in case.evidence.limits.items():
        orders = [order for order in case.orders.values() if order.limit == name]
        runs = sorted((run for order in orders for run in case.attempts_of(order)), key=started)
        ends: list[float] = []
        for n, run in enumerate(runs):
            ends = [end for end in ends if end > started(run)] + [finished(run)]
            if cap.concurrency and len(ends) > cap.concurrency:
                yield f"{named(run)} made {len(ends)} at once under the limit `{name}`"
            if cap.rate and cap.per and n >= cap.rate:
                # Seconds since 1970 are exact to a microsecond at best.
                gap = started(run) - started(runs[n - cap.rate])
                if gap < cap.per - 1e-6:
                    yield f"{named(run)} made {cap.rate + 1} in {gap:.3f} s under `{name}`"
