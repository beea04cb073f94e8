"""Says what holds a tenant's tasks up, and which jobs each cause concerns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ..holds import ALL_TASKS
from ..models import WEBHOOK, Hold, LimitedBacklog, NodeInfo, TaskInfo
from .diagnosis import (
    NO_SCHEDULER,
    RUNS_ON,
    Finding,
    how_to_offer,
    is_scheduling,
    on_hold,
    stoppages_of,
)
from .figures import measured
from .phrases import counted, listed

# A younger backlog is a burst that the workers are working off, or that a limit evens out.
_BEHIND, _LIMITED = timedelta(seconds=10), timedelta(seconds=2)
_NAMED = 3


class TaskWarning(NamedTuple):
    finding: Finding
    jobs: Mapping[str, str] = {}  # the filters that list the jobs concerned
    limit: str | None = None
    hold: str | None = None


class _Slots(NamedTuple):
    """Of a task's workers. What other tenants take of them is not known."""

    workers: int
    total: int
    taken: Counter[str]  # by task

    @property
    def free(self) -> int:
        return max(0, self.total - self.taken.total())


def of_tasks(
    tasks: Sequence[TaskInfo], holds: Sequence[Hold], nodes: Sequence[NodeInfo], now: datetime
) -> list[TaskWarning]:
    """The worst first. That a task on hold has a backlog, or no worker, is no fault."""
    stoppages = stoppages_of(nodes) + ([] if is_scheduling(nodes) else [NO_SCHEDULER])
    warnings = [TaskWarning(finding, {"waitingFor": "any"}) for finding in stoppages]
    warnings += [_overdue(task) for task in tasks if task.overdue]
    held, slots = {hold.task for hold in holds}, _slots_by_task(tasks)
    for task in sorted(tasks, key=lambda task: (bool(task.workers), task.oldest_due_at or now)):
        if held & {ALL_TASKS, task.name}:
            continue
        if not task.workers:
            warnings.append(_unserved(task, now))
        elif not stoppages:
            warnings += _backed_up(task, slots[task.name], now)
    backlogs = {task.name: task.backlog for task in tasks}
    backlogs[ALL_TASKS] = sum(backlogs.values())
    warnings += [_held(hold, backlogs.get(hold.task, 0), now) for hold in holds]
    return sorted(warnings, key=_rank)


def _rank(warning: TaskWarning) -> tuple[bool, bool]:
    """Faults, then what else waits, then what only will."""
    return warning.finding.tone != "bad", warning.jobs.get("status") == "SCHEDULED"


def _overdue(task: TaskInfo) -> TaskWarning:
    headline = f"{counted(task.overdue, 'attempt')} of `{task.name}` will not stop"
    jobs = {"type": task.name, "status": "RUNNING", "overdue": "true"}
    return TaskWarning(Finding("bad", headline, RUNS_ON), jobs)


def _unserved(task: TaskInfo, now: datetime) -> TaskWarning:
    """A task without a worker is listed only if it has unfinished jobs."""
    headline, mend = f"No worker offers `{task.name}`", how_to_offer(task.name)
    if task.oldest_due_at:
        finding = Finding("bad", headline, f"{_due(task.backlog, task.oldest_due_at, now)} {mend}")
        return TaskWarning(finding, {"type": task.name, "waitingFor": "worker"})
    if task.running:
        detail = f"The worker that began {counted(task.running, 'attempt')} is stopping or gone."
        status = "RUNNING"
    else:
        detail, status = "Nothing is due yet, but its jobs will wait when they are.", "SCHEDULED"
    finding = Finding("warn", headline, f"{detail} {mend}")
    return TaskWarning(finding, {"type": task.name, "status": status})


def _backed_up(task: TaskInfo, slots: _Slots, now: datetime) -> Iterator[TaskWarning]:
    """A limit is to blame unless it would let more start than the workers have room for."""
    blamed = [part for part in task.limited if part.ready <= slots.free]
    for part in blamed:
        if now - part.oldest_due_at > _LIMITED:
            yield _limited(task.name, part, now)
    others = [part for part in task.limited if part not in blamed]
    times = [task.oldest_free_due_at, *(part.oldest_due_at for part in others)]
    # A node of 0.1.0 tells only of the backlog as a whole.
    oldest = min(filter(None, times), default=None) if task.limited else task.oldest_due_at
    if oldest and now - oldest > _BEHIND:
        due = _due(task.backlog - sum(part.backlog for part in blamed), oldest, now)
        jobs = {"type": task.name, "waitingFor": "capacity"}
        yield TaskWarning(_short_of_slots(task.name, slots, due), jobs)


def _limited(task: str, part: LimitedBacklog, now: datetime) -> TaskWarning:
    cap = f"{part.allows:,} at once"
    if part.per:
        cap = f"{counted(part.allows, 'start')} in {part.per}"
    if part.per_key:
        count = part.backlog - part.ready
        why = f"It allows each key {cap}, and their keys have more due than that."
    else:
        count, why = part.backlog, f"It allows {cap}, and "
        why += f"has room for {part.ready:,} of them." if part.ready else "that is used up."
    detail = f"{_due(count, part.oldest_due_at, now)} {why}"
    finding = Finding("warn", f"`{task}` waits for the limit `{part.name}`", detail)
    # Each time a limit makes room for one more, none of its jobs waits for it for an instant.
    reason = "limit" if part.per_key and part.ready else "any"
    jobs = {"type": task, "limitName": part.name, "waitingFor": reason}
    return TaskWarning(finding, jobs, limit=part.name)


def _short_of_slots(task: str, slots: _Slots, due: str) -> Finding:
    size = f"{counted(slots.workers, 'worker')} with {counted(slots.total, 'slot')}"
    if not slots.free:
        takers = [f"{n:,} of `{name}`" for name, n in slots.taken.most_common(_NAMED)]
        takers += ["more"] if len(slots.taken) > _NAMED else []
        more = "a node with the `webhooks` role" if task == WEBHOOK else "a worker"
        detail = f"{due} Every slot is busy: {listed(takers)} running, on {size}. Add {more}."
        return Finding("warn", f"`{task}` waits for a free slot", detail)
    why = (
        "One host, and one tenant, get only a share of the slots."
        if task == WEBHOOK
        else "The workers do not keep up, or are busy with other work."
    )
    detail = f"{due} {slots.taken[task]:,} running, on {size}. {why}"
    return Finding("warn", f"`{task}` is behind", detail)


def _held(hold: Hold, backlog: int, now: datetime) -> TaskWarning:
    finding = on_hold(hold, now)
    if not backlog:
        return TaskWarning(finding, hold=hold.task)
    jobs = {} if hold.task == ALL_TASKS else {"type": hold.task}
    finding = finding._replace(detail=f"{backlog:,} due. {finding.detail}")
    return TaskWarning(finding, jobs | {"waitingFor": "any"}, hold=hold.task)


def _due(count: int, oldest: datetime, now: datetime) -> str:
    seconds = max(1, round((now - oldest).total_seconds()))
    return f"{count:,} due, the oldest for {measured(seconds)}."


def _slots_by_task(tasks: Sequence[TaskInfo]) -> dict[str, _Slots]:
    """An attempt counts against those workers that include all that offer its task."""
    workers = {
        task.name: frozenset((worker.worker_id, worker.concurrency) for worker in task.workers)
        for task in tasks
    }
    running: defaultdict[frozenset[tuple[str, int]], Counter[str]] = defaultdict(Counter)
    for task in tasks:
        if task.running and task.workers:
            running[workers[task.name]][task.name] = task.running
    slots = {
        pool: _Slots(
            len(pool),
            sum(concurrency for _, concurrency in pool),
            sum((counts for own, counts in running.items() if own <= pool), Counter()),
        )
        for pool in set(workers.values())
    }
    return {name: slots[pool] for name, pool in workers.items()}
