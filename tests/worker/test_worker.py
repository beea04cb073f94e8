"""A worker within an asyncio program, against a real node."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from datetime import datetime

import pytest

from tests.support.installation import eventually
from tickwheel import Fail, Retry, Worker
from tickwheel.config.dev_connection import DevConnection, hold_data_directory, write_connection
from tickwheel.domain.problems import Conflict, Invalid

AT_ONCE = {"initial": "10ms"}


@pytest.fixture
def worker(tw):
    return Worker(tw.nats_url, namespace=tw.namespace)


async def runs_of(tw, **job):
    created = await tw.create(**job)
    await tw.finished(created)
    return await tw.runs(created)


async def test_the_context_agrees_with_history(tw, worker):
    @worker.task
    def report(ctx):
        return {
            "type": ctx.task,
            "jobId": ctx.job_id,
            "fireId": ctx.fire_id,
            "traceId": ctx.trace_id,
            "workerId": ctx.worker_id,
            "attempt": ctx.attempt,
            "fenceToken": ctx.fence,
        }, [ctx.tenant, ctx.scheduled_for]

    async with worker:
        [run] = await runs_of(tw, type="report")
    seen, (tenant, scheduled_for) = run["result"]
    assert run.items() >= seen.items()
    assert tenant == "acme"
    assert datetime.fromisoformat(scheduled_for) == datetime.fromisoformat(run["scheduledFor"])


async def test_nul_and_long_integers_reach_a_task_and_come_back_unchanged(tw, worker):
    payload, seen = {"text": "a\0b", "id": 9_223_372_036_854_775_809}, []

    @worker.task("echo")
    async def echo(payload):
        seen.append(payload)
        return payload

    async with worker:
        [run] = await runs_of(tw, type="echo", payload=payload)
    assert seen == [payload]
    assert run["result"] == payload


async def test_an_exception_with_nul_and_invalid_utf8_reaches_history(tw, worker):
    @worker.task
    def broken(payload):
        text = b"bad \0 \xff bytes".decode(errors="surrogateescape")
        raise Fail(text, code=text) if payload else ValueError(text)

    async with worker:
        [crash] = await runs_of(tw, type="broken", maxRetries=0)
        [refusal] = await runs_of(tw, type="broken", payload=True)
    assert crash["errorCode"] == "ValueError"
    assert "in broken" in crash["error"]
    assert all(run["error"].endswith(" bytes") for run in (crash, refusal))


async def test_a_message_of_a_subclass_of_str_reaches_history(tw, worker):
    class Safe(str):
        def __str__(self):
            return self

    @worker.task
    def broken():
        raise Fail(Safe(""))

    async with worker:
        assert [run["errorCode"] for run in await runs_of(tw, type="broken")] == ["Fail"]


@pytest.mark.parametrize(("in_time", "status"), [(True, "SUCCEEDED"), (False, "TIMED_OUT")])
async def test_a_blocked_loop_does_not_change_who_was_in_time(tw, worker, in_time, status):
    loop, may_end = asyncio.get_running_loop(), threading.Event()

    def block():
        if in_time:
            may_end.set()
        time.sleep(1.2)
        may_end.set()
        time.sleep(0.3)

    @worker.task
    def plain():
        loop.call_soon_threadsafe(loop.call_later, 0.01, block)
        may_end.wait()

    async with worker:
        [run] = await runs_of(tw, type="plain", timeout="1s", maxRetries=0)
    assert run["status"] == status


async def test_the_end_of_a_long_traceback_reaches_history(tw, worker):
    @worker.task
    def broken(depth):
        try:
            if depth:
                broken(depth - 1)
        finally:
            raise ValueError("é\0" * 5000 + " the cause")

    async with worker:
        [run] = await runs_of(tw, type="broken", payload=5, maxRetries=0)
    assert run["error"].endswith(" the cause")


async def test_retry_replaces_the_backoff_and_fail_ends_the_retries(tw, worker):
    @worker.task
    async def charge(ctx):
        raise Retry(after=0.05) if ctx.attempt == 1 else Fail("declined", code="card")

    async with worker:
        runs = await runs_of(tw, type="charge", backoff={"initial": "1h"})
    assert [run["errorCode"] for run in runs] == ["Retry", "card"]


async def test_a_result_that_is_not_json_is_explained_and_not_run_again(tw, worker):
    worker.task("odd")(lambda: object())
    async with worker:
        [run] = await runs_of(tw, type="odd", backoff=AT_ONCE)
    assert (run["status"], run["errorCode"], run["result"]) == ("SUCCEEDED", "invalid_result", None)


async def test_an_async_function_is_cancelled_at_its_timeout(tw, worker):
    cleaned_up = []

    @worker.task
    async def slow(ctx):
        try:
            if ctx.attempt == 1:
                await asyncio.Event().wait()
        finally:
            cleaned_up.append(ctx.attempt)

    async with worker:
        runs = await runs_of(tw, type="slow", timeout="200ms", backoff=AT_ONCE)
    assert [run["status"] for run in runs] == ["TIMED_OUT", "SUCCEEDED"]
    assert cleaned_up == [1, 2]


async def test_a_plain_function_sees_its_timeout_and_keeps_its_run_until_it_returns(tw, worker):
    contexts, may_return = [], threading.Event()

    @worker.task
    def slow(ctx):
        contexts.append(ctx)
        may_return.wait(60)
        return "too late"

    async with worker:
        job = await tw.create(type="slow", timeout="100ms", maxRetries=0)
        await eventually(lambda: contexts and contexts[0].cancelled)
        assert (await tw.job(job))["status"] == "RUNNING"
        may_return.set()
        run = (await tw.finished(job))["lastRun"]
    assert (run["status"], run["result"]) == ("TIMED_OUT", None)


async def test_leaving_the_block_drains_between_the_hooks(tw, worker):
    steps, may_return = [], asyncio.Event()
    worker.on_startup(lambda: steps.append("open pool"))
    worker.on_shutdown(lambda: steps.append("close pool"))

    @worker.on_shutdown
    async def flush():
        steps.append("flush")

    @worker.task
    async def slow():
        steps.append("begin")
        await may_return.wait()
        steps.append("end")

    async with worker:
        await worker.ready()
        job = await tw.create(type="slow")
        await eventually(lambda: "begin" in steps)
        asyncio.get_running_loop().call_later(0.3, may_return.set)
    assert steps == ["open pool", "begin", "end", "flush", "close pool"]
    assert (await tw.job(job))["status"] == "SUCCEEDED"


async def test_a_worker_whose_startup_failed_can_start_later(tw, worker):
    failures = [ConnectionError()]
    worker.task("noop")(lambda: None)

    @worker.on_startup
    def connect():
        if failures:
            raise failures.pop()

    with pytest.raises(ConnectionError):
        await worker.__aenter__()
    async with worker:
        assert (await runs_of(tw, type="noop"))[0]["status"] == "SUCCEEDED"


async def test_run_works_in_any_thread_until_stop(tw, worker):
    worker.task("noop")(lambda: None)
    running = asyncio.create_task(asyncio.to_thread(worker.run))
    try:
        assert (await runs_of(tw, type="noop"))[0]["status"] == "SUCCEEDED"
    finally:
        worker.stop()
        await running


async def test_a_running_worker_refuses_what_cannot_work(worker):
    worker.task("noop")(lambda: None)
    with pytest.raises(Conflict, match="async with"):
        worker.run()
    async with worker:
        with pytest.raises(Conflict, match="already running"):
            await worker.__aenter__()
        with pytest.raises(Conflict, match="before it starts"):
            worker.task("late")(lambda: None)


async def test_without_a_url_the_worker_joins_the_running_dev(tw, tmp_path, monkeypatch):
    monkeypatch.setenv("TICKWHEEL_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("TICKWHEEL_NATS_URL", raising=False)
    worker = Worker(namespace=tw.namespace)
    worker.task("noop")(lambda: None)
    with pytest.raises(Invalid, match="TICKWHEEL_NATS_URL, or run `tickwheel dev`"):
        worker.check()
    with hold_data_directory(tmp_path):
        write_connection(tmp_path, DevConnection(tw.url, tw.key, "", "", tw.nats_url))
        async with worker:
            assert (await runs_of(tw, type="noop"))[0]["status"] == "SUCCEEDED"


@pytest.mark.parametrize(
    ("name", "message"),
    [("taken", "already has"), ("Webhook", "built-in"), ("a.>", "contains `>`"), ("", "1 to")],
)
def test_a_bad_task_name_is_refused_where_it_is_given(name, message):
    worker = Worker()
    worker.task("taken")(print)
    with pytest.raises(Invalid, match=message):
        worker.task(name)(print)


def test_only_what_is_used_is_imported():
    program = """
import json, sys, tickwheel
first = list(sys.modules)
worker = tickwheel.Worker("nats://127.0.0.1:1")
worker.task("noop")(lambda: None)
worker.check()
import tickwheel.testing
print(json.dumps([first, list(sys.modules)]))
"""
    first, later = map(set, json.loads(subprocess.check_output([sys.executable, "-c", program])))
    assert not first & {"asyncio", "msgspec", "nats"}
    assert "nats" in later
    assert not later & {"litestar", "asyncpg", "opentelemetry", "pydantic"}
