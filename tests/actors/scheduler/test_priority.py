"""Of a tenant's due fires, the higher priority starts first.

What is already claimed may go first, so a test allows a few of a long backlog to be ahead.
"""

import pytest

from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.tasks import Task, no_fires_left, payloads

BACKLOG, CLAIMED = 500, 25


@pytest.fixture
def task():
    return Task(held=True, takes=0.05)


def jobs(count, payload, **fields):
    return [{"type": "t", "payload": payload} | fields] * count


async def others_before(task, payload, count=1):
    """Lets the task run, and counts the other starts before so many with this payload."""
    task.release()
    await eventually(lambda: payloads(task).count(payload) >= count)
    last = [n for n, seen in enumerate(payloads(task)) if seen == payload][count - 1]
    return last + 1 - count


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("urgent_task", ["t", "other"])
async def test_urgent_fires_overtake_a_backlog_whatever_their_task(tw, task, nodes, urgent_task):
    for _ in range(nodes - 1):
        await tw.start_node()
    await tw.executor({"t": task, "other": task}, concurrency=1)
    # Each request has a bucket of its own, so both nodes get some.
    for _ in range(10):
        await tw.create_many(jobs(BACKLOG // 10, "bulk"))
    await task.started()

    for job in jobs(60, "urgent", type=urgent_task, priority=1):
        await tw.create(**job)

    # Taking turns would let 60 go first.
    assert await others_before(task, "urgent", 60) < CLAIMED


async def test_each_level_goes_before_the_next(tw):
    levels = [-100, -5, 0, 9, 10, 100]
    await tw.put("/v1/limits/one", {"concurrency": 1})
    await tw.create_many([j for p in levels for j in jobs(5, p, priority=p, limitName="one")])

    await tw.executor({"t": (task := Task())})

    await no_fires_left(tw)
    assert payloads(task) == sorted(levels * 5, reverse=True)


async def test_webhooks_to_one_host_go_by_priority(idle):
    await idle.start_node(roles="gateway,scheduler")
    receiver = await idle.receiver()
    await idle.put("/v1/limits/one", {"concurrency": 1})
    hook = {"target": receiver.url, "limitName": "one"}
    await idle.create_many([hook | {"priority": p, "payload": p} for p in (1, 3, 2) * 3])

    await idle.start_node(roles="webhooks")

    assert b"".join(request.body for request in await receiver.received(9)) == b"333222111"


async def test_it_never_moves_a_tenant_ahead_of_another(tw, task):
    modest = await tw.tenant("modest")
    await tw.create_many(jobs(BACKLOG, "loud", priority=100))
    await modest.create_many(jobs(10, "modest", priority=-100))

    await tw.executor({"t": task}, concurrency=4)

    assert await others_before(task, "modest", 10) < 100


async def test_an_urgent_fire_that_cannot_start_holds_up_no_other(tw):
    await tw.executor({"t": Task(), "held": Task()}, concurrency=1)
    await tw.put("/v1/limits/used", {"rate": 1, "per": "1h"})
    await tw.put("/v1/holds/held", {})
    for blocked in ({"limitName": "used"}, {"type": "held"}, {"type": "nobody"}):
        await tw.create_many(jobs(20, "urgent", priority=100, **blocked))

    assert (await tw.finished(await tw.create(type="t", priority=-100)))["status"] == "SUCCEEDED"


async def test_an_edit_moves_a_fire_that_waits(tw, task):
    await tw.executor({"t": task}, concurrency=1)
    await tw.create_many(jobs(BACKLOG, "bulk"))
    await tw.create(type="t", name="last", payload="last", priority=-1)
    await task.started()

    await tw.patch("/v1/jobs/last", {"priority": 1})

    assert await others_before(task, "last") < CLAIMED


async def test_retries_and_occurrences_have_their_jobs_priority(tw, task):
    task.outcome = lambda attempt: FAILURE if attempt.fire.attempt == 1 else SUCCESS
    await tw.create_many(jobs(4 * BACKLOG, "bulk", maxRetries=0))
    urgent = {"priority": 1, "backoff": {"initial": "10ms"}, "catchUp": "all"}
    await tw.create(type="t", payload="urgent", schedule={"every": "1s", "count": 2}, **urgent)

    await tw.executor({"t": task}, concurrency=1)

    assert await others_before(task, "urgent", 4) < BACKLOG


async def test_a_jobs_queue_keeps_its_order_when_its_priority_changes(tw):
    await tw.executor({"t": (task := Task(held=True))})
    await tw.create(type="t", name="j", schedule={"cron": "@yearly"}, overlap="queue")
    await tw.post(
        "/v1/jobs/j/backfill", {"startTime": "2010-01-01T00:00Z", "endTime": "2015-06-01T00:00Z"}
    )
    await task.started()

    await tw.patch("/v1/jobs/j", {"priority": 50})
    await tw.post("/v1/jobs/j/trigger")
    task.release()

    await task.started(7)
    assert (task.times, task.most_running) == (sorted(task.times), 1)
