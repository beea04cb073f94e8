"""Answers "why has this not run?" for a whole tenant: its tasks, workers, backlog and lateness."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import zip_longest

from ...actors.membership import Membership
from ...domain.callers import Call
from ...domain.firing.tally import quantile
from ...domain.models import Lateness, NodeInfo, Page, Stats, StatsPoint, TaskInfo, WorkerInfo
from ...domain.problems import Invalid
from ...domain.requests import StatsQuery
from ...domain.timing.durations import format_duration, parse_duration
from ...store import backlog, stats
from ...store.backlog import Backlog
from ...store.database import Database

POINTS = 60


class Statistics:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership

    async def tasks(self, call: Call) -> Page[TaskInfo]:
        """Those that the tenant has fires for, and those with a live worker that it may use."""
        caller, roster = call.caller, self._membership.roster
        names = {task for task in roster.executors if caller.tasks is None or task in caller.tasks}
        async with self._db.session() as session:
            names.update(await backlog.tasks_of(session, caller.tenant))
            backlogs = await backlog.backlog_of(session, caller.tenant)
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
                )
            )
        return Page(items=items, next_cursor=None)

    async def stats(self, call: Call, query: StatsQuery) -> Stats:
        window = parse_duration(query.window, "window")
        if not timedelta(minutes=1) <= window <= timedelta(days=1):
            raise Invalid("`window` must be from 1m to 1d", field="window")
        slots = int(window.total_seconds()) // stats.SLOT_SECONDS
        step = -(-slots // POINTS) * stats.SLOT_SECONDS
        now = self._membership.clock.seconds()
        count = -(-slots * stats.SLOT_SECONDS // step)
        start = int(now // step - count + 1) * step
        async with self._db.session() as session:
            rows = await stats.slots_since(session, call.caller.tenant, _time(start))
            backlogs = (await backlog.backlog_of(session, call.caller.tenant)).values()

        steps: list[list[stats.Slot]] = [[] for _ in range(count)]
        for row in rows:
            steps[min(int(row.at.timestamp() - start) // step, count - 1)].append(row)
        total = _point(start, rows)
        return Stats(
            window=format_duration(window),
            step=format_duration(timedelta(seconds=step)),
            started=total.started,
            succeeded=total.succeeded,
            failed=total.failed,
            skipped=total.skipped,
            rate=round(total.started / (now - start), 3),
            lateness=total.lateness,
            backlog=sum(task.due for task in backlogs),
            running=sum(task.running for task in backlogs),
            series=[_point(start + n * step, step_rows) for n, step_rows in enumerate(steps)],
            nodes=self.nodes(),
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


def _point(start: int, rows: list[stats.Slot]) -> StatsPoint:
    histogram = [
        sum(counts) for counts in zip_longest(*(row.lateness for row in rows), fillvalue=0)
    ]
    backlogs: Counter[datetime] = Counter()  # each node counts its own buckets
    for row in rows:
        backlogs[row.at] += row.backlog
    return StatsPoint(
        at=_time(start),
        started=sum(row.started for row in rows),
        succeeded=sum(row.succeeded for row in rows),
        failed=sum(row.failed for row in rows),
        skipped=sum(row.skipped for row in rows),
        backlog=max(backlogs.values(), default=0),
        lateness=Lateness(p50=quantile(histogram, 0.5), p99=quantile(histogram, 0.99)),
    )
