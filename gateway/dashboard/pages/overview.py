"""The pages about a whole tenant: the overview, and its tasks and workers."""

from datetime import datetime

from ....domain.holds import holds_on
from ....domain.models import Stats, WorkerInfo
from ....domain.requests import DeadLetterQuery, RunQuery, StatsQuery
from ....domain.text import diagnosis
from ....domain.text.phrases import span
from ....domain.timing.durations import parse_duration
from ..formats import number
from ..visit import Paths, View, Visit
from .charts import Chart, chart

# Each with the seconds between refreshes: a long window costs more, and changes less.
WINDOWS = {"10m": 3, "1h": 3, "6h": 15, "1d": 30}
_RECENT = 5


async def overview(visit: Visit) -> View:
    service, call = visit.service, visit.call
    window = visit.fields["window"] if visit.fields["window"] in WINDOWS else "10m"
    stats = await service.statistics.stats(call, StatsQuery(window=window))
    known = (await service.statistics.tasks(call)).items
    holds = (await service.holds.all(call)).items
    failures = [
        *(await service.reads.runs(call, RunQuery(status="FAILED", limit=_RECENT))).items,
        *(await service.reads.runs(call, RunQuery(status="TIMED_OUT", limit=_RECENT))).items,
    ]
    failures.sort(key=lambda run: run.finished_at or visit.now, reverse=True)
    letters = await service.reads.dead_letters(call, DeadLetterQuery(limit=_RECENT))
    values = {
        "window": window,
        "windows": WINDOWS,
        "stats": stats,
        "charts": _charts(stats, visit.now),
        "findings": diagnosis.of_tasks(known, holds, stats.nodes, visit.now),
        "failures": failures[:_RECENT],
        "letters": letters.items,
    }
    return View("overview/overview", values)


async def tasks(visit: Visit) -> View:
    service = visit.service
    known, nodes = (await service.statistics.tasks(visit.call)).items, service.statistics.nodes()
    holds = (await service.holds.all(visit.call)).items
    workers: dict[str, tuple[WorkerInfo, list[str]]] = {}
    for task in known:
        for worker in task.workers:
            workers.setdefault(worker.worker_id, (worker, []))[1].append(task.name)
    values = {
        "tasks": known,
        "held": {task.name for task in known if holds_on(task.name, holds)},
        "workers": [workers[worker_id] for worker_id in sorted(workers)],
        "nodes": nodes,
        "limits": (await service.limits.all(visit.call)).items,
        "findings": diagnosis.of_tasks(known, holds, nodes, visit.now),
    }
    return View("overview/tasks", values)


def _charts(stats: Stats, now: datetime) -> dict[str, Chart]:
    points, step = stats.series, parse_duration(stats.step, "step").total_seconds()
    times = [point.at for point in points]
    # The last step is still filling.
    rates = [p.started / min(step, max((now - p.at).total_seconds(), 1)) for p in points]
    lateness = {"p99": [p.lateness.p99 for p in points], "p50": [p.lateness.p50 for p in points]}
    return {
        "lateness": chart(times, lateness, span, least=0.02),
        "rate": chart(times, {"started": rates}, lambda rate: f"{number(rate)}/s", least=0.2),
        "failures": chart(times, {"failed": [p.failed for p in points]}, number, least=4),
        "backlog": chart(times, {"due": [p.backlog for p in points]}, number, least=10),
    }


PAGES: Paths = {"": overview, "tasks": tasks}
ACTIONS: Paths = {}
