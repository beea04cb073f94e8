"""Concurrency and rate limits, held across two nodes and two executors."""

from datetime import timedelta

import pytest

from tests.support.installation import eventually
from tests.support.tasks import Task, no_fires_left, refusal, time_of


@pytest.fixture
async def cluster(tw):
    async def start(**tasks):
        await tw.start_node()
        return [await tw.executor(tasks) for _ in range(2)]

    return start


async def test_jobs_of_several_tasks_share_a_concurrency_limit_and_waiting_costs_no_retry(
    tw, cluster
):
    task = Task(held=True, takes=0.02)
    await cluster(a=task, b=task)
    await tw.put("/v1/limits/db", {"concurrency": 3})
    await tw.create_many([{"type": t, "limitName": "db", "maxRetries": 0} for t in "ab" * 20])
    await task.started(3)
    assert (await tw.get("/v1/limits/db"))["running"] == 3

    task.release()

    await no_fires_left(tw)
    assert task.most_running == 3
    runs = await tw.all("/v1/runs")
    assert [(run["status"], run["attempt"]) for run in runs] == [("SUCCEEDED", 1)] * 40


async def test_no_window_sees_more_starts_than_the_rate(tw, cluster):
    await cluster(t=Task())
    await tw.put("/v1/limits/api", {"rate": 10, "per": "500ms"})

    await tw.create_many([{"type": "t", "limitName": "api"}] * 45)

    await no_fires_left(tw)
    starts = sorted(time_of(run["startedAt"]) for run in await tw.all("/v1/runs"))
    assert len(starts) == 45
    assert min(starts[n + 10] - starts[n] for n in range(35)) >= timedelta(milliseconds=500)


async def test_a_full_limit_delays_no_other_job_of_the_task_and_no_other_tenant(tw, cluster):
    await cluster(t=Task())
    other = await tw.tenant("other")
    for api in (tw, other):
        await api.put("/v1/limits/slow", {"rate": 1, "per": "1h"})
    jobs = await tw.create_many([{"type": "t", "limitName": "slow"}] * 500)
    await eventually(lambda: tw.all("/v1/runs", status="SUCCEEDED"))

    free, theirs = await tw.create(type="t"), await other.create(type="t", limitName="slow")

    assert (await tw.finished(free))["status"] == "SUCCEEDED"
    assert (await other.finished(theirs))["status"] == "SUCCEEDED"
    assert len(await tw.all("/v1/runs")) == 2
    waiting = (await tw.get("/v1/jobs", status="SCHEDULED", limit=1))["items"][0]
    assert waiting["jobId"] in {job["jobId"] for job in jobs}
    await tw.until(waiting, waitingFor="limit")


async def test_raising_or_deleting_a_limit_takes_effect_on_what_waits(tw, cluster):
    await cluster(t=(task := Task(held=True)))
    await tw.put("/v1/limits/db", {"concurrency": 1})
    await tw.create_many([{"type": "t", "limitName": "db"}] * 6)
    await task.started(1)

    await tw.put("/v1/limits/db", {"concurrency": 3})
    await task.started(3)
    assert (await tw.get("/v1/limits/db"))["running"] == 3
    await tw.delete("/v1/limits/db")

    await task.started(6)
    assert await tw.all("/v1/limits") == []


async def test_a_dead_executor_gives_its_slot_back(tw):
    doomed = await tw.executor({"t": (stuck := Task(held=True))}, lease=2)
    await tw.put("/v1/limits/db", {"concurrency": 1})
    await tw.create_many([{"type": "t", "limitName": "db"}] * 2)
    await stuck.started()

    await doomed.kill()
    await tw.executor({"t": Task()})

    await no_fires_left(tw)
    assert len(await tw.all("/v1/jobs", status="SUCCEEDED")) == 2


async def test_a_limit_must_exist_and_limit_something(tw):
    job = {"type": "t", "limitName": "typo"}
    assert await refusal(tw, "POST", "/v1/jobs", job) == (422, "unknown_limit")
    assert await refusal(tw, "PUT", "/v1/limits/x", {}) == (422, "invalid")
    assert await refusal(tw, "PUT", "/v1/limits/x", {"concurrency": 1, "per": 1}) == (
        422,
        "invalid",
    )
    assert await refusal(tw, "GET", "/v1/limits/x") == (404, "not_found")
