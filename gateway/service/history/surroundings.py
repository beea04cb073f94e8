"""Gathers what a diagnosis needs beside the job. It counts a backlog only if that matters."""

from typing import NamedTuple

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.limits import limit_arguments
from ....domain.models import Hold, Job, Limit, NodeInfo, TaskInfo, WorkerInfo
from ....domain.text.diagnosis import waiting_reason
from ....store.database import Database
from ....store.fires.allowance import allowance_of
from ....store.history.open_fires import due_in_lane, running_under_limit
from ....store.holds import list_holds
from ....store.limits import read_limits
from ....store.session import Session
from ..stats import Statistics

_MOST_COUNTED = 10_000


class Around(NamedTuple):
    """The figures of the task, and the limit's `waiting`, are 0 unless the job lacks a slot.

    The task's backlog is also 0 if too much is due to count it.
    """

    task: TaskInfo | None
    limit: Limit | None
    holds: list[Hold]
    nodes: list[NodeInfo]


class Surroundings:
    def __init__(self, db: Database, membership: Membership, statistics: Statistics) -> None:
        self._db = db
        self._membership = membership
        self._statistics = statistics

    async def of(self, call: Call, job: Job, lane: str) -> Around:
        tenant, lacks_slot = call.caller.tenant, waiting_reason(job) == "capacity"
        async with self._db.session() as session:
            holds = [Hold(*hold) for hold in (await list_holds(session, tenant)).values()]
            limit = await _limit(session, tenant, job.limit_name) if job.limit_name else None
            if limit and lacks_slot:
                due = await due_in_lane(session, lane, _MOST_COUNTED)
                limit.waiting = due - (await allowance_of(session, [lane])).take(lane, due)
        if lacks_slot:
            survey = await self._statistics.survey(call)
            task = next((task for task in survey.tasks if task.name == job.type), None)
            if task and survey.cut:
                task.backlog = 0
        else:
            workers = [
                WorkerInfo(worker_id=e.id, concurrency=e.concurrency, started_at=e.started_at)
                for e in self._membership.roster.executors.get(job.type, ())
            ]
            task = TaskInfo(
                name=job.type, workers=workers, backlog=0, running=0, oldest_due_at=None
            )
        return Around(task, limit, holds, self._statistics.nodes())


async def _limit(session: Session, tenant: str, name: str) -> Limit | None:
    if (limit := (await read_limits(session, tenant, name)).get(name)) is None:
        return None
    running = await running_under_limit(session, tenant, name)
    return Limit(name=name, **limit_arguments(limit), running=running)
