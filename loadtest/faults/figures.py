"""What a run measured. Times depend on the machine, so they are reported and not judged."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import median
from typing import NamedTuple

from loadtest.faults import delays
from loadtest.faults.evidence import HELD_TASK, RANKED, Evidence
from loadtest.faults.rules.case import Case, due, finished, started
from loadtest.faults.rules.fires import is_mishap


class Figure(NamedTuple):
    name: str
    value: str
    target: str = ""


_DELAYS = {
    "rolling": ("rolling restart: worst lateness", "2 s"),
    "takeover": ("node killed or frozen: longest delay", "10 s"),
    "storm": ("storm: longest delay", ""),
}


def figures(evidence: Evidence) -> Iterator[Figure]:
    case = Case(evidence)
    mishaps = [run for order, runs in case.fires() for run in runs if is_mishap(order, run)]
    changes = sum(len(order.changes) - 1 for order in evidence.orders)
    overlaps = sum(run.count for run in evidence.runs if run.error_code == "overlap")
    yield Figure("faults", f"{len(evidence.faults):,}")
    yield Figure("jobs", f"{len(evidence.orders):,}")
    yield Figure("edits, pauses, resumes and cancels", f"{changes:,}")
    yield Figure("fires that arrived", f"{len({r.fire_id for r in evidence.receipts}):,}")
    yield Figure("fires under a limit", f"{sum(bool(o.limit) for o in evidence.orders):,}")
    yield Figure("fires with a key", f"{sum(bool(o.key) for o in evidence.orders):,}")
    unrun = sum(run.error_code == "after" for run in evidence.runs)
    yield Figure("followers", f"{sum(bool(o.after) for o in evidence.orders):,}")
    yield Figure("followers that were skipped", f"{unrun:,}")
    yield Figure("holds", f"{len(evidence.holds):,}")
    if waits := list(_waits_after_holds(case)):
        yield Figure("hold lifted: median wait", f"{median(waits):.2f} s")
    if pairs := list(_priority_pairs(case)):
        yield Figure("pairs that started by priority", f"{sum(pairs):,} of {len(pairs):,}")
    yield Figure("fires skipped for overlap", f"{overlaps:,}")
    yield Figure("attempts lost to faults", f"{len(mishaps):,}")
    yield Figure("dead letters", f"{len(evidence.dead_letters):,}")
    yield Figure("stalls of the machine", f"{len(evidence.stalls):,}")
    for phase in evidence.phases:
        name, target = _DELAYS[phase.scenario]
        if seconds := list(delays.in_phase(case, phase)):
            yield Figure(name, f"{max(seconds):.2f} s", target)
        if phase.scenario == "rolling":
            repeats = sum(
                started(run) <= phase.ended and finished(run) >= phase.began for run in mishaps
            )
            yield Figure("rolling restart: repeats", f"{repeats:,}", "0")
    if seconds := list(delays.after_faults(case)):
        yield Figure("fires timed from their last fault", f"{len(seconds):,}")
        yield Figure("longest delay after a fire's last fault", f"{max(seconds):.2f} s", "30 s")


def _waits_after_holds(case: Case) -> Iterator[float]:
    """From the answer to a lift to the start of each fire that fell due under that hold."""
    for order, (first, *_) in case.fires():
        if first.type == HELD_TASK and first.started_at and len(order.changes) == 1:
            for hold in case.evidence.holds:
                if hold.answered <= due(first) / 1000 <= hold.kept and hold.covers(first.type):
                    yield max(0, started(first) - hold.lifted)


def _priority_pairs(case: Case) -> Iterator[bool]:
    """Whether the higher started first, for any two that fell due together under one slot.

    It is no rule: what is claimed may go first, and a fault can hold up any claim.
    """
    rivals = defaultdict(list)
    for order, (first, *_) in case.fires():
        if order.limit == RANKED and first.started_at and len(order.changes) == 1:
            rivals[due(first), first.type].append((started(first), order.priority))
    for group in rivals.values():
        for (_, earlier), (_, later) in combinations(sorted(group), 2):
            if earlier != later:
                yield earlier > later
