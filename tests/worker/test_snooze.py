"""`raise Snooze(...)` runs a fire again, and counts as no failure anywhere."""

import asyncio
import pickle
from datetime import timedelta

import pytest

from tests.support.command_line import tickwheel
from tests.support.installation import eventually
from tests.support.tasks import no_fires_left, runs_reach, time_of
from tickwheel import Retry, Snooze, Worker
from tickwheel.domain.problems import Invalid
from tickwheel.testing import run_task


@pytest.fixture
def worker(tw):
    return Worker(tw.nats_url, namespace=tw.namespace)


async def test_it_needs_no_retry_outlasts_the_deadline_and_raises_no_alert(tw, worker):
    seen = []

    @worker.around_run
    def hook(ctx):
        try:
            yield
        except Snooze as snooze:
            seen.append(snooze.after)
            raise

    @worker.task
    def poll(ctx):
        if ctx.attempt < 8:
            raise Snooze("500ms", "not ready")

    kinds = ["failed", "skipped", "recovered"]
    await tw.put("/v1/alerts/all", {"target": f"{tw.url}/healthz", "on": kinds})
    await tw.put("/v1/limits/one", {"concurrency": 1})
    async with worker:
        await worker.ready()
        job = await tw.create(type="poll", maxRetries=0, deadline="3s", limitName="one")
        job = await tw.finished(job)

    *snoozes, last = runs = await tw.runs(job)
    assert (job["status"], job["attempts"], job["lastFailure"]) == ("SUCCEEDED", 8, None)
    assert {(run["status"], run["errorCode"], run["error"]) for run in snoozes} == {
        ("SKIPPED", "snoozed", "snoozed for 500ms: not ready")
    }
    assert [run["attempt"] for run in runs] == list(range(1, 9))
    assert {run["fireId"] for run in runs} == {last["fireId"]}
    assert time_of(last["startedAt"]) - time_of(runs[0]["startedAt"]) >= timedelta(seconds=3.5)
    assert seen == [0.5] * 7
    assert await tw.sql("SELECT FROM alert_events UNION ALL SELECT FROM jobs WHERE is_alert") == []

    async def counted():
        stats = await tw.get("/v1/stats")
        return (stats["skipped"], stats["failed"], stats["succeeded"]) == (7, 0, 1)

    await eventually(counted)


async def test_the_failures_after_it_have_all_their_retries_and_the_first_backoff(tw, worker):
    @worker.task
    def task(ctx):
        raise Snooze(0) if ctx.attempt < 4 else Retry(code="snoozed")

    async with worker:
        backoff = {"initial": "100ms", "factor": 100}
        job = await tw.finished(await tw.create(type="task", maxRetries=1, backoff=backoff))

    assert [run["status"] for run in await tw.runs(job)] == ["SKIPPED"] * 3 + ["FAILED"] * 2
    assert len(await tw.all("/v1/dead-letters")) == 1


async def test_a_pause_holds_it_and_a_cancel_ends_it(tw, worker):
    may_end = asyncio.Semaphore(0)

    @worker.task
    async def task():
        await may_end.acquire()
        raise Snooze(0)

    async with worker:
        job = await tw.until(await tw.create(type="task", name="n"), status="RUNNING")
        await tw.post("/v1/jobs/n/pause")
        may_end.release()
        await runs_reach(tw, job, 1)
        assert await tw.sql("SELECT FROM fires WHERE state = 'held'")
        await tw.post("/v1/jobs/n/resume")
        await tw.until(job, status="RUNNING", attempts=2)
        await tw.delete("/v1/jobs/n")
        may_end.release()
        await no_fires_left(tw)

    job = await tw.job(job)
    assert (job["status"], job["lastRun"]["errorCode"]) == ("CANCELLED", "snoozed")
    assert "does not run again" in job["lastRun"]["error"]


async def test_jobs_show_tells_it_from_a_failure(tw, worker):
    @worker.task
    def task():
        raise Snooze("5m", "the bank is closed")

    async with worker:
        await runs_reach(tw, await tw.create(type="task", name="n"), 1)
        shown = (await tickwheel(tw.url, tw.key, "jobs", "show", "n")).stdout

    assert shown.startswith("Snoozed\n  Attempt 1 snoozed")
    assert "snoozed for 5m: the bank is closed" in shown
    assert "fail" not in shown


def test_a_unit_test_gets_it_with_its_seconds():
    def task():
        raise Snooze("5m")

    with pytest.raises(Snooze, match="snoozed for 5m") as raised:
        run_task(task)
    assert pickle.loads(pickle.dumps(raised.value)).after == 300


@pytest.mark.parametrize("after", ["soon", "400d", float("nan")])
def test_a_wait_that_cannot_be_is_refused_where_it_is_written(after):
    with pytest.raises((ValueError, Invalid), match="after"):
        Snooze(after)
