"""Answers "why has this not run?" for a whole tenant: its tasks, workers, backlog and lateness."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import NamedTuple

from ...actors.membership import Membership
from ...domain.callers import Call
from ...domain.firing.lateness import quantile
from ...domain.models import (
    Lateness,
    LimitedBacklog,
    NodeInfo,
    Page,
    Stats,
    StatsPoint,
    TaskInfo,
    WorkerInfo,
)
from ...domain.problems import Invalid
from ...domain.requests import StatsQuery
from ...domain.timing.durations import format_duration, parse_duration
from ...store import backlog, stats
from ...store.backlog import Backlog, Limited
from ...store.database import Database
from ...store.stats import PERIOD_SECONDS, SLOT_SECONDS, Step

POINTS = 60
# By this many seconds after its end, every node has saved a slot.
_SAVED = 2


class Survey(NamedTuple):
    tasks: list[TaskInfo]
    cut: bool  # more is due than the tasks say


class Statistics:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership

    async def tasks(self, call: Call) -> Page[TaskInfo]:
        return Page(items=(await self.survey(call, quick=False)).tasks, next_cursor=None)

    async def survey(self, call: Call, *, quick: bool = True) -> Survey:
        """The tasks of the tenant's jobs, and those with a live worker that it may use."""
        caller, roster = call.caller, self._membership.roster
        names = {task for task in roster.executors if caller.tasks is None or task in caller.tasks}
        async with self._db.session() as session:
            names.update(await backlog.tasks_of(session, caller.tenant))
            backlogs, cut = await backlog.backlog_of(session, caller.tenant, quick=quick)
            overdue = await backlog.overdue_by_task(session, caller.tenant)
        items = []
        for task in sorted(names | backlogs.keys()):
            counts = backlogs.get(task) or Backlog(caller.tenant, task)
            workers = [
                WorkerInfo(worker_id=e.id, concurrency=e.concurrency, started_at=e.started_at)
                for e in roster.executors.get(task, ())
            ]
            items.append(
                TaskInfo(
                    name=task,
                    workers=workers,
                    backlog=counts.due,
                    running=counts.running,
                    oldest_due_at=counts.oldest,
                    overdue=overdue.get(task, 0),
                    ready=counts.ready,
                    limited=list(map(_limited, counts.limited())),
                    oldest_free_due_at=counts.oldest_free,
                )
            )
        return Survey(items, cut)

    async def stats(self, call: Call, query: StatsQuery, survey: Survey | None = None) -> Stats:
        """A `survey` spares counting the backlog again."""
        window = parse_duration(query.window, "window")
        if not timedelta(minutes=1) <= window <= timedelta(days=1):
            raise Invalid("`window` must be from 1m to 1d", field="window")
        slots = int(window.total_seconds()) // SLOT_SECONDS
        step = -(-slots // POINTS) * SLOT_SECONDS
        if step > PERIOD_SECONDS:
            step += -step % PERIOD_SECONDS
        tenant, now = call.caller.tenant, self._membership.clock.seconds()
        count = -(-slots * SLOT_SECONDS // step)
        start = int(now // step - count + 1) * step
        last_full_slot = _time(int((now - _SAVED) // SLOT_SECONDS - 1) * SLOT_SECONDS)
        async with self._db.session() as session:
            steps = await stats.steps_since(session, tenant, _time(start), step)
            lately = await stats.started_in(session, tenant, last_full_slot)
            if survey:
                counts = [(task.backlog, task.running) for task in survey.tasks]
            else:
                backlogs, _ = await backlog.backlog_of(session, tenant)
                counts = [(task.due, task.running) for task in backlogs.values()]

        times = [_time(start + n * step) for n in range(count)]
        total = _point(times[0], _sum(list(steps.values())))
        return Stats(
            window=format_duration(window),
            step=format_duration(timedelta(seconds=step)),
            started=total.started,
            succeeded=total.succeeded,
            failed=total.failed,
            skipped=total.skipped,
            rate=round(total.started / (now - start), 3),
            lateness=total.lateness,
            backlog=sum(due for due, _ in counts),
            running=sum(running for _, running in counts),
            series=[_point(at, steps.get(at, Step())) for at in times],
            nodes=self.nodes(),
            current_rate=lately / SLOT_SECONDS,
        )

    def nodes(self) -> list[NodeInfo]:
        return [
            NodeInfo(
                node_id=n.id,
                roles=n.roles,
                buckets=n.buckets,
                started_at=n.started_at,
                troubles=self._membership.troubles_of(n.id),
            )
            for n in self._membership.roster.nodes
        ]


def _time(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _limited(part: Limited) -> LimitedBacklog:
    return LimitedBacklog(
        name=part.name,
        backlog=part.due,
        ready=part.ready,
        oldest_due_at=part.oldest,
        per_key=part.per_key,
        allows=part.allows,
        per=format_duration(timedelta(seconds=part.seconds)) if part.seconds else None,
    )


def _sum(steps: Sequence[Step]) -> Step:
    fine: Counter[int] = Counter()
    for step in steps:
        fine.update(step.fine)
    return Step(
        started=sum(step.started for step in steps),
        succeeded=sum(step.succeeded for step in steps),
        failed=sum(step.failed for step in steps),
        skipped=sum(step.skipped for step in steps),
        fine=fine,
        coarse=list(map(sum, zip_longest(*(step.coarse for step in steps), fillvalue=0))),
    )


def _point(at: datetime, step: Step) -> StatsPoint:
    p50, p99 = (quantile(step.fine, step.coarse, share) for share in (0.5, 0.99))
    return StatsPoint(
        at=at,
        started=step.started,
        succeeded=step.succeeded,
        failed=step.failed,
        skipped=step.skipped,
        backlog=step.backlog,
        lateness=Lateness(p50=p50, p99=p99),
    )
