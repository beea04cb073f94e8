"""Each scenario is played on the fake and on real servers, and must leave the same behind."""

import asyncio
import logging
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.installation import PATIENCE
from tickwheel import Client, Fail, Retry, Snooze, TickwheelError, Worker
from tickwheel.testing import fake

QUICK = {"initial": "20ms", "max": "50ms"}
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def add_tasks(worker, client):
    @worker.task(keep_log=True)
    def play(steps: list[str], ctx):
        step = steps[min(ctx.attempt, len(steps)) - 1]
        ctx.progress(0.5, f"{step}, last: {ctx.is_last_attempt}")
        logging.getLogger("shop").warning("doing %s", step)
        match step:
            case "raise":
                raise ValueError("broken")
            case "retry":
                raise Retry("busy", after="10ms")
            case "snooze":
                raise Snooze("10ms", "early")
            case "fail":
                raise Fail("no", code="mine")
            case "no json":
                return object()
            case "long":
                return "x" * 20_000
            case "cancel":
                client.cancel(ctx.job_id)
                raise Retry("too late")
        return step

    @worker.task
    async def parent():
        child = await worker._offers["play"].function.aenqueue(["ok"], name="child")
        return await child.aresult(PATIENCE)


def job(client, name, *steps, **options):
    return client.create("play", name=name, payload=steps or ["ok"], backoff=QUICK, **options)


def outcomes(client):
    for step in ("ok", "raise", "retry", "fail", "no json", "long", "cancel"):
        job(client, step.replace(" ", "-"), step, max_retries=2)
    job(client, "mixed", "snooze", "raise", "snooze", "retry", "ok", max_retries=2)
    client.create("play", name="misfit", payload=7, backoff=QUICK)
    client.create("parent", name="parent")


def followers(client):
    job(client, "good", delay="50ms")
    job(client, "bad", "raise", max_retries=1)
    client.cancel(job(client, "gone", delay="1h"))
    for when in ("succeeded", "failed", "finished"):
        for first in ("good", "bad", "gone"):
            job(client, f"{first}-{when}", after={"jobs": first, "when": when})
        job(client, f"all-{when}", after={"jobs": ["good", "bad-succeeded"], "when": when})
    job(client, "held", paused=True)
    yield job(client, "dropped", after="held")
    yield client.pause(job(client, "paused", after="held"))
    job(client, "behind", after={"jobs": "dropped", "when": "finished"})
    yield client.cancel("dropped")
    client.resume("held")
    client.wait("held", timeout=PATIENCE)
    client.resume("paused")


def schedules(client):
    job(client, "twice", every="1s", count=2)
    job(client, "flaky", "raise", "ok", cron="* * * * * *", count=2, jitter="100ms")
    job(client, "failing", "fail", every="1s", count=1)
    job(client, "past", run_at=datetime.now(UTC) - timedelta(days=1))


def edits(client):
    yield client.put("one", "play", payload=["ok"], delay="1h")
    yield client.put("one", "play", payload=["other"], delay="1h", if_version=1)
    yield client.update("one", priority=3, name="renamed")
    yield client.pause("renamed")
    yield client.resume("renamed")
    client.update("renamed", delay="10ms")
    yield client.wait("renamed", timeout=PATIENCE)
    for payload in ("ok", "ok", "again"):
        client.put("two", "play", payload=[payload])
        yield client.wait("two", timeout=PATIENCE)
    yield client.put("daily", "play", cron="@daily", timezone="Europe/Berlin")
    yield client.cancel("daily")
    yield client.cancel(job(client, "due", paused=True))
    yield client.cancel(client.create("unoffered", name="unoffered"))
    for _ in range(2):
        job(client, "keyed", idempotency_key="key", labels={"a": "b"})
    yield [found.name for found in client.jobs(labels={"a": "b"})]
    yield [found.name for found in client.jobs(type="play", status="CANCELLED")]
    yield [found.name for found in client.jobs(limit=2)]


def refusals(client):
    job(client, "taken", delay="1h", idempotency_key="key")
    job(client, "behind", after="taken")
    job(client, "daily", cron="@daily")
    client.cancel(job(client, "over", delay="1h"))
    for call in (
        lambda: client.create("play", cron="61 * * * *", timeout="soon", priority=1),
        lambda: client.create("play", priority=1000),
        lambda: client.create("play", payload="x" * 300_000),
        lambda: client.create("play", every="1h", end_at="2020-01-01T00:00:00Z"),
        lambda: client.create("play", name="taken"),
        lambda: client.create("play", idempotency_key="key"),
        lambda: client.create("play", idempotency_key="k" * 256),
        lambda: client.create("play", after="nobody"),
        lambda: client.create("play", after="daily"),
        lambda: client.create_many([{"type": "play"}, {"type": "play", "name": "taken"}]),
        lambda: client.create_many([{"type": "play"}, {"type": "play", "delay": "1mo"}]),
        lambda: client.create_many([{"type": "play"}] * 1001),
        lambda: client.put_many([{"type": "play", "name": "same"}] * 2),
        lambda: client.put("taken", "play", if_version=7),
        lambda: client.update("taken", cron="@daily"),
        lambda: client.update("daily", name="taken"),
        lambda: client.update("behind", after="over"),
        lambda: client.pause("over"),
        lambda: client.get("nobody"),
        lambda: client.get("taken", wait="2m"),
        lambda: client.wait("nobody"),
        lambda: client.result("over"),
    ):
        with pytest.raises(TickwheelError) as raised:
            call()
        yield UUID.sub("ID", repr((raised.value.status, raised.value.errors)))
    client.cancel("taken")
    client.cancel("daily")


def of_job(job):
    why = job.waiting and job.waiting.reason
    has = job.next_run_at is not None, job.last_run is not None, job.last_failure is not None
    return job.name, job.status, job.version, job.attempts, job.failing, job.payload, why, has


def of_run(run):
    error = run.error and UUID.sub("ID", run.error)
    log = run.log and run.log.rpartition("doing")[2]
    result = run.result, run.result_truncated
    return run.status, run.attempt, result, error, run.error_code, run.progress, log, run.count


def played(scenario, client):
    seen = [of_job(it) if hasattr(it, "job_id") else it for it in scenario(client) or ()]
    for each in list(client.jobs()):
        client.wait(each, timeout=PATIENCE)
    for each in client.jobs():
        runs = sorted(client.runs(each), key=lambda run: (run.scheduled_for, run.attempt))
        seen += [of_job(each), *map(of_run, runs)]
    return seen


@pytest.mark.parametrize("scenario", [outcomes, followers, schedules, edits, refusals])
@pytest.mark.filterwarnings("ignore:a task raised")
async def test_a_scenario_ends_the_same(tw, scenario):
    client = Client(tw.url, tw.key)
    worker = Worker(tw.nats_url, namespace=tw.namespace, client=client)
    add_tasks(worker, client)

    def on_the_fake():
        with fake(worker):
            return played(scenario, client)

    pretended = await asyncio.to_thread(on_the_fake)
    assert await tw.all("/v1/jobs") == []
    async with worker:
        await worker.ready()
        assert pretended == await asyncio.to_thread(played, scenario, client)
