"""Several nodes: buckets, roles, and leaving in good order."""

import asyncio
import signal

from tests.support.installation import SUCCESS, eventually
from tests.support.processes import TICKWHEEL, Command
from tickwheel.cli.embedded import free_port
from tickwheel.domain.ids import BUCKETS


async def share_evenly(nodes):
    def settled():
        shares = [node.subject.membership.buckets for node in nodes]
        each_once = sorted(bucket for share in shares for bucket in share) == list(range(BUCKETS))
        return each_once and max(map(len, shares)) - min(map(len, shares)) <= 1

    await eventually(settled)


async def test_buckets_follow_nodes_that_join_leave_and_die(idle):
    nodes = []
    for _ in range(3):
        nodes.append(await idle.start_node())
        await share_evenly(nodes)
    await nodes[1].stop()
    assert len(await idle.sql("SELECT FROM nodes")) == 2
    await share_evenly([nodes[0], nodes[2]])
    await nodes[0].kill()
    await share_evenly([nodes[2]])


async def test_each_fire_runs_once_while_nodes_come_and_go(idle, receiver):
    old = await idle.start_node(roles="scheduler")
    await idle.start_node(roles="gateway,webhooks")
    jobs = await idle.create_many(
        [{"target": receiver.url, "schedule": {"delay": n / 50}} for n in range(200)]
    )
    await receiver.received(20)
    await idle.start_node(roles="scheduler")
    await old.stop()
    await receiver.received(200)
    await idle.finished(jobs[-1])
    sent = [request.headers["Tickwheel-Job-Id"] for request in receiver.requests]
    assert sorted(sent) == sorted(job["jobId"] for job in jobs)


async def test_each_role_does_its_own_part(idle, receiver):
    async def succeed(attempt):
        return SUCCESS

    gateway = await idle.start_node(roles="gateway")
    webhook, task = await idle.create(target=receiver.url), await idle.create(type="mail")
    scheduler = await idle.start_node(roles="scheduler")
    await idle.executor({"mail": succeed})
    await idle.until(task, status="SUCCEEDED")
    await idle.until(webhook, status="SCHEDULED", waitingFor="worker")

    sender = await idle.start_node(roles="webhooks")
    done = await idle.until(webhook, status="SUCCEEDED")
    assert done["lastRun"]["workerId"] == sender.subject.id
    nodes = [node.subject for node in (gateway, scheduler, sender)]
    assert [len(node.membership.buckets) for node in nodes] == [0, BUCKETS, 0]
    await eventually(lambda: [node.janitor.on_duty for node in nodes] == [False, True, False])


async def serving_a_slow_webhook(tw, receiver, tmp_path, release, drain_timeout):
    async def respond(request):
        await release.wait()
        return 200

    receiver.respond = respond
    await tw.start_node(roles="gateway")
    job = await tw.create(target=receiver.url, timeout="2m")
    command = [TICKWHEEL, "serve", "--port", str(free_port())]
    return job, Command(command, tmp_path / "log", env=tw.environment(drain_timeout=drain_timeout))


async def test_sigterm_lets_a_running_webhook_finish(idle, receiver, tmp_path):
    release = asyncio.Event()
    job, node = await serving_a_slow_webhook(idle, receiver, tmp_path, release, "1m")
    try:
        await receiver.received()
        node.process.terminate()
        await eventually(lambda: "stopping" in node.output)
        release.set()
        assert await asyncio.to_thread(node.wait) == 0, node.output
    finally:
        node.stop(signal.SIGKILL)
    assert [run["status"] for run in await idle.runs(job)] == ["SUCCEEDED"]
    assert [row["roles"] for row in await idle.sql("SELECT roles FROM nodes")] == [["gateway"]]
    assert not await idle.sql("SELECT FROM duties")


async def test_a_webhook_that_outlasts_the_drain_is_sent_again_elsewhere(idle, receiver, tmp_path):
    job, node = await serving_a_slow_webhook(idle, receiver, tmp_path, asyncio.Event(), "1s")
    try:
        await receiver.received()
        assert await asyncio.to_thread(node.stop, signal.SIGTERM) == 0, node.output
    finally:
        node.stop(signal.SIGKILL)
    receiver.respond = lambda request: 200
    await idle.start_node()
    await idle.until(job, status="SUCCEEDED")
    first, second = receiver.requests
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
