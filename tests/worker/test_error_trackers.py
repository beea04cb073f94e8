"""What a worker logs as attempts end, and what the real Sentry SDK makes of it."""

import asyncio
import json
import logging
import sys
import time
from contextlib import suppress
from subprocess import PIPE

import pytest

from tests.support.tasks import runs_reach
from tickwheel import Worker

# In a process of its own, since the SDK patches the standard library for good.
PROGRAM = """
import asyncio, json, logging, sys

import sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration

from tickwheel import Fail, Retry, Snooze, Worker
from tickwheel.config.logs import configure_logging
from tickwheel.config.settings import Settings

nats_url, namespace, log_format = sys.argv[1:]
events = []

class InMemory(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        events.extend(filter(None, [envelope.get_event()]))

sentry_sdk.init(
    dsn="http://key@127.0.0.1/1",
    transport=InMemory,
    spotlight=False,
    auto_enabling_integrations=False,
    integrations=[LoggingIntegration(event_level=logging.ERROR)],
)
configure_logging(Settings(log_format=log_format))
worker = Worker(nats_url, namespace=namespace, keep_log=True)

@worker.task
def crashes(text):
    logging.getLogger("shop").info("charging")
    raise ValueError(text)

@worker.task
async def gives_up():
    raise Fail("no such card")

@worker.task
def retries(ctx):
    if ctx.attempt < 3:
        raise Retry(after=0) if ctx.attempt == 1 else Snooze(0)

async def main():
    async with worker:
        await asyncio.to_thread(sys.stdin.read)
    sentry_sdk.flush()
    print(json.dumps(events, default=str))

asyncio.run(main())
"""


@pytest.mark.parametrize("log_format", ["text", "json"])
async def test_sentry_gets_each_error_once_with_its_traceback(tw, log_format):
    arguments = "-c", PROGRAM, tw.nats_url, tw.namespace, log_format
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    try:
        jobs = [
            await tw.finished(await tw.create(type=task, payload="boom\n\x1b[2J", maxRetries=most))
            for task, most in (("crashes", 0), ("gives_up", 3), ("retries", 3))
        ]
    finally:
        process.stdin.close()
        output, logged = (part.decode() for part in await process.communicate())

    crash, fail = json.loads(output)
    (run,) = await tw.runs(jobs[0])
    (exception,) = crash["exception"]["values"]
    assert (crash["level"], exception["type"]) == ("error", "ValueError")
    assert [frame["function"] for frame in exception["stacktrace"]["frames"]] == ["crashes"]
    assert (crash["extra"]["job_id"], crash["extra"]["fire_id"]) == (run["jobId"], run["fireId"])
    assert fail["exception"]["values"][0]["value"] == "no such card"

    assert logged.count("ValueError: boom") == logged.count("in crashes") == 1
    assert all(line.isprintable() for line in logged.split("\n"))
    assert "ValueError: boom" in run["error"]
    assert [line.partition(" shop: ")[2] for line in run["log"].splitlines()] == ["charging"]


@pytest.fixture
def worker(tw):
    worker = Worker(tw.nats_url, namespace=tw.namespace, lease="3s", drain_timeout="100ms")

    @worker.task
    async def waits():
        await asyncio.Event().wait()

    @worker.task
    def polls(ctx):
        while not ctx.cancelled:
            time.sleep(0.01)

    @worker.task
    async def swallows():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    @worker.task
    async def translates():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            raise OSError("closed") from None

    return worker


def endings(caplog):
    return [record for record in caplog.records if record.name == "tickwheel.worker.runner"]


@pytest.mark.parametrize(
    ("task", "traced"),
    [("waits", True), ("polls", False), ("swallows", False), ("translates", True)],
)
async def test_a_timeout_is_an_error(tw, worker, caplog, task, traced):
    async with worker:
        await tw.finished(await tw.create(type=task, timeout="1s", maxRetries=0))
    (record,) = endings(caplog)
    assert record.getMessage() == f"Task {task} was stopped: not done within its timeout of 1s"
    assert (record.levelno, bool(record.exc_info)) == (logging.ERROR, traced)


async def test_an_abort_and_a_shutdown_are_warnings(tw, worker, caplog):
    began = asyncio.Semaphore(0)

    @worker.around_run
    async def count(ctx):
        began.release()
        yield

    async with worker:
        aborted = await tw.create(type="waits", name="n")
        await tw.create(type="translates")
        for _ in range(2):
            await began.acquire()
        await tw.delete("/v1/jobs/n?abort=true")
        await runs_reach(tw, aborted, 1)
        await tw.until(aborted, status="CANCELLED")
    assert [(record.levelname, record.getMessage()) for record in endings(caplog)] == [
        ("WARNING", "Task waits was stopped: the job was cancelled or the fire aborted"),
        ("WARNING", "Task translates was stopped: its executor shut down first"),
    ]
