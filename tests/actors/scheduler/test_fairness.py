"""One tenant, host or task that is stuck delays only itself.

What is stuck here stays stuck for good, so the others' running at all is the proof.
"""

import asyncio
from collections import Counter

import pytest

from tests.support.installation import SUCCESS, eventually
from tests.support.tasks import Task, no_fires_left
from tickwheel.domain.firing.lanes import lane_of


async def hang(request):
    await asyncio.Event().wait()


async def test_a_hanging_host_delays_neither_its_tenants_other_hosts_nor_other_tenants(idle):
    await idle.start_node(webhook_concurrency=40)
    await idle.start_node(webhook_concurrency=40)
    stuck, healthy = await idle.receiver(), await idle.receiver()
    stuck.respond = hang
    quiet = await idle.tenant("quiet")
    await idle.create_many([{"target": stuck.url, "timeout": "10m"}] * 1000)
    await stuck.received(10)

    for api in (idle, quiet):
        await api.create_many([{"target": healthy.url}] * 100)

    await healthy.received(200)
    assert len(stuck.requests) <= 40
    assert len(await idle.sql("SELECT FROM fires WHERE state = 'pending'")) >= 960


async def test_a_tenant_whose_hosts_all_hang_leaves_room_for_other_tenants(idle):
    await idle.start_node(webhook_concurrency=40)
    hosts = [await idle.receiver() for _ in range(12)]
    for host in hosts:
        host.respond = hang
    await idle.create_many([{"target": host.url, "timeout": "10m"} for host in hosts] * 30)
    await eventually(lambda: sum(len(host.requests) for host in hosts) >= 20)
    quiet, healthy = await idle.tenant("quiet"), await idle.receiver()

    await quiet.create_many([{"target": healthy.url}] * 50)

    await healthy.received(50)


async def test_a_backlog_for_a_task_without_a_worker_is_not_claimed_and_hides_nothing(tw):
    await tw.executor({"t": Task()})
    await tw.create_many([{"type": "nobody"}] * 3000)

    assert (await tw.finished(await tw.create(type="t")))["status"] == "SUCCEEDED"

    assert await tw.sql("SELECT DISTINCT state::text FROM fires") == [("pending",)]


async def test_a_quiet_tenant_does_not_queue_behind_anothers_backlog_for_the_same_task(tw):
    quiet = await tw.tenant("quiet")
    await tw.create_many([{"type": "t"}] * 3000)
    await tw.executor({"t": (task := Task(takes=0.1))}, concurrency=4)
    await task.started()

    await quiet.finished(await quiet.create(type="t"))

    # At 40 a second, the backlog needs over a minute.
    assert len(task.attempts) < 1500


async def test_a_tenant_that_hangs_in_a_shared_task_leaves_slots_for_the_others(tw):
    async def hangs_for_acme(attempt):
        if attempt.fire.tenant == "acme":
            await hang(attempt)
        return SUCCESS

    quiet = await tw.tenant("quiet")
    await tw.executor({"t": hangs_for_acme}, concurrency=8)
    await quiet.finished(await quiet.create(type="t"))
    await tw.create_many([{"type": "t"}] * 100)
    await eventually(lambda: tw.all("/v1/runs", status="RUNNING"))

    for job in await quiet.create_many([{"type": "t"}] * 20):
        await quiet.finished(job)

    leased = await tw.sql("SELECT lane FROM fires WHERE state = 'leased'")
    assert Counter(lane_of(lane).tenant for (lane,) in leased) == {"acme": 6}


@pytest.mark.parametrize("pack", [True, False])
async def test_slow_tasks_spread_over_all_workers_even_after_a_burst_of_quick_ones(idle, pack):
    await idle.start_node(pack_fires=pack)
    slow = [Task(held=True) for _ in range(3)]
    for task in slow:

        async def handle(attempt, task=task):
            return await task(attempt) if bytes(attempt.fire.payload) == b"1" else SUCCESS

        await idle.executor({"t": handle}, concurrency=10, lease=30)
    await idle.create_many([{"type": "t"}] * 1000)
    await no_fires_left(idle)

    await idle.create_many([{"type": "t", "payload": 1}] * 30)

    await eventually(lambda: [task.running for task in slow] == [10, 10, 10])
