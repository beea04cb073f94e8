"""While a task is held none of its fires starts, and afterwards they go on as after an outage."""

import json
from datetime import timedelta

import pytest

from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.tasks import QUICK, Task, no_fires_left, rewind, runs_reach, shows, waits_for
from tickwheel.domain.firing.lanes import lane_of

YEARLY = {"cron": "@yearly"}


async def runs(api, **job):
    return (await api.finished(await api.create(**job)))["status"] == "SUCCEEDED"


@pytest.mark.parametrize("hold", ["t", "*"])
async def test_new_jobs_triggers_backfills_and_replays_wait_until_it_is_lifted(tw, hold):
    await tw.executor({"t": (task := Task(FAILURE)), "u": Task()})
    dead = await tw.finished(await tw.create(type="t", maxRetries=0))
    task.outcome = SUCCESS
    await tw.put(f"/v1/holds/{hold}", {})

    new = await tw.create(type="t", priority=100)
    triggered, backfilled = await tw.create_many([{"type": "t", "schedule": YEARLY}] * 2)
    await tw.post(f"/v1/jobs/{triggered['jobId']}/trigger")
    year = {"startTime": "2020-01-01T00:00Z", "endTime": "2020-06-01T00:00Z"}
    await tw.post(f"/v1/jobs/{backfilled['jobId']}/backfill", year)
    await tw.post("/v1/dead-letters/replay", {"all": True})

    for job in (new, triggered, backfilled, dead):
        seen = await waits_for(tw, job, "hold")
        assert (seen["status"], seen["waitingFor"]) == ("SCHEDULED", "limit")
        assert seen["waiting"]["detail"]
    await shows(tw, "tasks", "t", backlog=4, ready=0)
    assert await runs(await tw.tenant("other"), type="u")
    assert len(task.attempts) == 1

    await tw.delete(f"/v1/holds/{hold}")

    await task.started(5)
    assert (await tw.finished(new))["waiting"] is None


async def test_a_running_attempt_goes_on_and_its_retry_waits(tw):
    await tw.executor({"t": (task := Task(FAILURE, held=True))})
    job = await tw.create(type="t", backoff=QUICK, maxRetries=1)
    await task.started()

    await tw.put("/v1/holds/t", {})
    task.release()

    assert (await waits_for(tw, job, "hold"))["lastRun"]["status"] == "FAILED"
    task.outcome = SUCCESS
    await tw.delete("/v1/holds/t")
    await tw.until(job, status="SUCCEEDED", attempts=2)


async def test_it_stops_no_other_task_or_tenant_and_uses_up_no_limit(tw):
    await tw.executor({"t": Task(), "t2": Task()}, concurrency=2)
    await tw.put("/v1/limits/one", {"concurrency": 1, "rate": 1, "per": "1h"})
    await tw.put("/v1/holds/t", {})
    await tw.create_many([{"type": "t", "limitName": "one"}, {"type": "t"}] * 200)

    assert await runs(tw, type="t2", limitName="one")
    assert await runs(await tw.tenant("acme2"), type="t")
    assert len(await tw.all("/v1/runs")) == 1


async def test_the_hold_on_all_and_that_on_one_task_are_lifted_apart(tw):
    await tw.executor({"t": Task(), "u": Task(), "v": Task()})
    for task in "tu*":
        await tw.put(f"/v1/holds/{task}", {})
    t, u, v = await tw.create_many([{"type": task} for task in "tuv"])

    await tw.delete("/v1/holds/u")
    await waits_for(tw, u, "hold")
    await tw.delete("/v1/holds/*")

    for job in (u, v):
        await tw.until(job, status="SUCCEEDED")
    await waits_for(tw, t, "hold")


async def test_it_outlasts_a_restart_and_any_gateway_lifts_it(tw):
    await tw.executor({"t": (task := Task()), "u": Task()})
    await tw.put("/v1/holds/t", {})
    job = await tw.create(type="t")
    await tw.stop_nodes()
    await tw.start_node(roles="scheduler")
    await tw.start_node(roles="gateway")
    assert await runs(tw, type="u")
    assert task.attempts == []

    await tw.delete("/v1/holds/t")

    await tw.until(job, status="SUCCEEDED")


async def test_an_edit_to_another_task_frees_a_job(tw):
    await tw.executor({"t": Task(), "u": Task()})
    await tw.put("/v1/holds/t", {})
    job = await waits_for(tw, await tw.create(type="t", name="j"), "hold")

    await tw.patch("/v1/jobs/j", {"type": "u"})

    await tw.until(job, status="SUCCEEDED")


@pytest.mark.parametrize(
    ("catch_up", "ran", "skipped"), [("latest", 1, 4), ("all", 5, 0), ("none", 0, 5)]
)
async def test_catch_up_decides_which_occurrences_run_afterwards(tw, catch_up, ran, skipped):
    await tw.put("/v1/holds/t", {})
    job = await tw.create(type="t", schedule={"every": "1h"}, catchUp=catch_up)
    await tw.stop_nodes()
    await rewind(tw, job, timedelta(hours=5.5))
    await tw.start_node()
    await tw.executor({"t": (task := Task()), "u": Task()})
    assert await runs(tw, type="u")
    assert task.attempts == []

    await tw.delete("/v1/holds/t")

    history = await runs_reach(tw, job, ran + bool(skipped))
    assert sum(run["count"] for run in history if run["errorCode"] == "missed") == skipped
    assert len(task.attempts) == ran


async def test_a_deadline_passes_during_a_hold(tw):
    await tw.executor({"t": (task := Task())})
    await tw.put("/v1/holds/t", {})

    for schedule in ({}, {"every": "1s"}):
        job = await tw.create(type="t", deadline="1s", schedule=schedule)
        first, *_ = await runs_reach(tw, job, 1)
        assert (first["status"], first["errorCode"]) == ("SKIPPED", "deadline")
    assert task.attempts == []


@pytest.mark.parametrize("hold", ["webhook", "*"])
async def test_alerts_are_still_sent(tw, receiver, hold):
    await tw.put("/v1/alerts/ops", {"target": f"{receiver.url}/alert", "lateAfter": "1s"})
    await tw.put(f"/v1/holds/{hold}", {})

    await tw.create(target=f"{receiver.url}/job")

    (request,) = await receiver.received()
    assert (request.path, json.loads(request.body)["events"][0]["kind"]) == ("/alert", "late")


@pytest.mark.parametrize("limited", [{}, {"limitName": "wide", "limitKey": "k"}])
async def test_under_load_nothing_starts_after_the_answer_and_nothing_is_lost(tw, limited):
    async def started():
        # One statement, so that an attempt that ends meanwhile counts once.
        ((count,),) = await tw.sql(
            """SELECT count(started_at) + (SELECT count(*) FROM job_runs WHERE task = 't')
            FROM fires WHERE lane LIKE 'acme t %'"""
        )
        return count

    await tw.start_node()
    await tw.put("/v1/limits/wide", {"perKey": {"concurrency": 1000}})
    task = Task(takes=0.01)
    for _ in range(2):
        await tw.executor({"t": task, "u": Task()})
    for wave in range(1, 6):
        await tw.create_many([{"type": "t", "maxRetries": 0} | limited] * 400)
        await task.started(len(task.attempts) + 1)

        await tw.put("/v1/holds/t", {})

        at_answer = await started()
        assert await runs(tw, type="u")
        await eventually(lambda: not task.running)
        assert len(task.attempts) <= await started() <= at_answer <= 400 * wave
        await tw.delete("/v1/holds/t")

    await no_fires_left(tw)
    assert [attempt.fire.attempt for attempt in task.attempts] == [1] * 2000


async def test_a_replay_waits_in_the_lane_of_its_payloads_size(tw):
    await tw.executor({"t": Task(FAILURE)})
    for size in (10, 10_000, 100_000):
        await tw.finished(await tw.create(type="t", maxRetries=0, payload="x" * size))
    await tw.put("/v1/holds/t", {})

    await tw.post("/v1/dead-letters/replay", {"all": True})

    lanes = await tw.sql("SELECT lane FROM fires ORDER BY job_id")
    assert [lane_of(lane).kind for (lane,) in lanes] == ["", "large", "huge"]
