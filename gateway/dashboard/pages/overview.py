"""The pages about a whole tenant: the overview, and its tasks and workers."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ....domain.holds import ALL_TASKS
from ....domain.models import WEBHOOK, Stats, TaskInfo, WorkerInfo
from ....domain.requests import DeadLetterQuery, JobQuery, RunQuery, StatsQuery
from ....domain.text.figures import figure, measured, unit_for
from ....domain.text.task_warnings import of_tasks
from ....domain.timing.durations import parse_duration
from ..formats import number
from ..visit import Paths, View, Visit
from .charts import Chart, axis, chart

# Each with the seconds between refreshes: a long window costs more, and changes less.
WINDOWS = {"10m": 3, "1h": 3, "6h": 15, "1d": 30}
_RECENT = 5


class FirstSteps(NamedTuple):
    task: str | None  # for the examples. None if the tenant may only call webhooks
    offered: list[str]  # the Python tasks that have a worker


async def overview(visit: Visit) -> View:
    service, call = visit.service, visit.call
    window = visit.fields["window"] if visit.fields["window"] in WINDOWS else "10m"
    survey = await service.statistics.survey(call)
    stats = await service.statistics.stats(call, StatsQuery(window=window), survey)
    holds = (await service.holds.all(call)).items
    failures = [
        *(await service.reads.runs(call, RunQuery(status="FAILED", limit=_RECENT))).items,
        *(await service.reads.runs(call, RunQuery(status="TIMED_OUT", limit=_RECENT))).items,
    ]
    failures.sort(key=lambda run: run.finished_at or visit.now, reverse=True)
    letters = await service.reads.dead_letters(call, DeadLetterQuery(limit=_RECENT))
    is_used = stats.started or stats.backlog or failures or letters.items
    values = {
        "window": window,
        "windows": WINDOWS,
        "stats": stats,
        "cut": survey.cut,
        "p50": measured(stats.lateness.p50),
        "p99": measured(stats.lateness.p99),
        "charts": _charts(stats, visit.now),
        "warnings": of_tasks(survey.tasks, holds, stats.nodes, visit.now),
        "first_steps": None if is_used else await _first_steps(visit, survey.tasks),
        "failures": failures[:_RECENT],
        "letters": letters.items,
    }
    return View("overview/overview", values)


async def tasks(visit: Visit) -> View:
    service = visit.service
    survey, nodes = await service.statistics.survey(visit.call), service.statistics.nodes()
    holds = (await service.holds.all(visit.call)).items
    workers: dict[str, tuple[WorkerInfo, list[str]]] = {}
    for task in survey.tasks:
        for worker in task.workers:
            workers.setdefault(worker.worker_id, (worker, []))[1].append(task.name)
    held = {hold.task for hold in holds}
    values = {
        "tasks": survey.tasks,
        "cut": survey.cut,
        "held": {task.name for task in survey.tasks} if ALL_TASKS in held else held,
        "workers": [workers[worker_id] for worker_id in sorted(workers)],
        "nodes": nodes,
        "warnings": of_tasks(survey.tasks, holds, nodes, visit.now),
    }
    return View("overview/tasks", values)


async def _first_steps(visit: Visit, tasks: Sequence[TaskInfo]) -> FirstSteps | None:
    """For a tenant without any job."""
    jobs = await visit.service.reads.jobs(visit.call, JobQuery(limit=1))
    if jobs.items or jobs.next_cursor:
        return None
    allowed = visit.call.caller.tasks
    names = ["greet"] if allowed is None else [name for name in allowed if name != WEBHOOK]
    offered = [task.name for task in tasks if task.workers and task.name != WEBHOOK]
    return FirstSteps(next(iter(names), None), offered)


def _charts(stats: Stats, now: datetime) -> dict[str, Chart]:
    points, step = stats.series, parse_duration(stats.step, "step")
    times = axis([point.at for point in points], step)
    # The last step is still filling.
    rates = [p.started / max(min(step, now - p.at).total_seconds(), 1) for p in points]
    lateness = {"p50": [p.lateness.p50 for p in points], "p99": [p.lateness.p99 for p in points]}
    return {
        "lateness": chart(times, lateness, measured, least=0.02, unit=lambda s: unit_for(s)[1]),
        "rate": chart(times, {"started": rates}, lambda rate: f"{figure(rate)}/s", least=0.2),
        "failures": chart(times, {"failed": [p.failed for p in points]}, number, least=4),
        "backlog": chart(times, {"due": [p.backlog for p in points]}, number, least=10),
    }


PAGES: Paths = {"": overview, "tasks": tasks}
ACTIONS: Paths = {}
