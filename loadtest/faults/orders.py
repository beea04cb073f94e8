"""Creates and changes jobs, and keeps a record of what was acknowledged."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, json, structs

from loadtest.faults.api import Api, Reply, succeeded
from loadtest.faults.evidence import Change, Order, Times, Work
from tickwheel.domain.models import After, Overlap

MAX_RETRIES = 3


class Plan(NamedTuple):
    """A job to create. `fields` are those of the API that the checker need not know."""

    work: Work
    times: Times
    fields: dict[str, object]
    overlap: Overlap = "allow"
    limit: str | None = None
    key: str | None = None
    priority: int = 0
    after: After | None = None


class _Job(Struct, rename="camel"):
    job_id: str
    version: int


class _Batch(Struct):
    items: list[_Job]


class Orders:
    def __init__(self, api: Api) -> None:
        self.acknowledged: list[Order] = []
        self.serials = itertools.count()
        self._api = api

    async def create(self, plans: Sequence[Plan]) -> list[Order]:
        jobs = [
            {
                "payload": plan.work,
                "maxRetries": MAX_RETRIES,
                "backoff": {"initial": "200ms", "factor": 1.5},
                "overlap": plan.overlap,
                "limitName": plan.limit,
                "limitKey": plan.key,
                "priority": plan.priority,
                "after": plan.after,
                **plan.fields,
            }
            for plan in plans
        ]
        key = {"Idempotency-Key": str(plans[0].work.serial)}
        reply = await self._api.ask("POST", "/v1/jobs/batch", {"jobs": jobs}, key)
        if _came_too_late(reply):
            return []
        created = json.decode(succeeded(reply).body, type=_Batch).items
        orders = []
        for job, plan in zip(created, plans, strict=True):
            changes = [Change("create", reply.sent, reply.answered, plan.times)]
            policy = plan.overlap, plan.limit, plan.key, plan.priority, plan.after
            orders.append(Order(job.job_id, plan.work, changes, MAX_RETRIES, *policy))
        self.acknowledged += orders
        return orders

    async def edit(self, order: Order) -> None:
        edition = 1 + max(change.edition for change in order.changes)
        payload = structs.replace(order.work, edition=edition)
        await self._patch(order, {"payload": payload}, action="edit", edition=edition)

    async def reschedule(self, order: Order, schedule: object, times: Times) -> None:
        await self._patch(order, {"schedule": schedule}, action="reschedule", times=times)

    async def pause(self, order: Order) -> None:
        await self._patch(order, {"paused": True}, action="pause")

    async def resume(self, order: Order) -> None:
        await self._patch(order, {"paused": False}, action="resume")

    async def cancel(self, order: Order) -> None:
        reply = await self._api.ask("DELETE", f"/v1/jobs/{order.job_id}")
        if reply.status != 404:  # a lost job is for the checker to find
            succeeded(reply)
            order.changes.append(Change("cancel", reply.sent, reply.answered))

    async def _patch(self, order: Order, fields: dict[str, object], **change: Any) -> None:
        """`If-Match` keeps a try that was given up from taking effect after a later change."""
        path, version = f"/v1/jobs/{order.job_id}", len(order.changes)
        reply = await self._api.ask("PATCH", path, fields, {"If-Match": f'"{version}"'})
        if reply.status == 404:
            return
        if reply.status in (409, 412) or _came_too_late(reply):
            # The job has ended, or an earlier try got through.
            reply = (await self._api.ask("GET", path))._replace(sent=reply.sent)
        if json.decode(succeeded(reply).body, type=_Job).version > version:
            order.changes.append(Change(sent=reply.sent, answered=reply.answered, **change))


def _came_too_late(reply: Reply) -> bool:
    """An outage has outlasted the schedule's `endAt`."""
    return reply.status == 422 and json.decode(reply.body)["code"] == "never_fires"
