"""What a run measured. Times depend on the machine, so they are reported and not judged."""

from collections.abc import Iterator
from typing import NamedTuple

from loadtest.faults.evidence import Evidence, Phase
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
    yield Figure("fires skipped for overlap", f"{overlaps:,}")
    yield Figure("attempts lost to faults", f"{len(mishaps):,}")
    yield Figure("dead letters", f"{len(evidence.dead_letters):,}")
    yield Figure("stalls of the machine", f"{len(evidence.stalls):,}")
    for phase in evidence.phases:
        name, target = _DELAYS[phase.scenario]
        if delays := list(_delays(case, phase)):
            yield Figure(name, f"{max(delays):.2f} s", target)
        if phase.scenario == "rolling":
            repeats = sum(
                started(run) <= phase.ended and finished(run) >= phase.began for run in mishaps
            )
            yield Figure("rolling restart: repeats", f"{repeats:,}", "0")


def _delays(case: Case, phase: Phase) -> Iterator[float]:
    """From due time to the arrival of the attempt that succeeded, where nothing else held it."""
    for order, runs in case.fires():
        plain = order.overlap == "allow" and not order.limit and not order.work.failures
        if plain and len(order.changes) == 1 and runs[-1].status == "SUCCEEDED":
            since = max(due(runs[-1]) / 1000, order.changes[0].answered)
            for receipt in case.receipts_of(runs[-1]):
                # An attempt that runs on into the next scenario would bring in its faults.
                if receipt.at >= phase.began and since + order.work.seconds <= phase.ended:
                    yield receipt.at - since
