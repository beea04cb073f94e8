"""Pause, resume, trigger and backfill."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.tasks import QUICK, Task, now, refusal, rewind, runs_reach, time_of

HOUR = timedelta(hours=1)
MARCH = {"startTime": "2021-03-01T00:00Z", "endTime": "2021-03-04T00:00Z"}


async def test_occurrences_during_a_pause_do_not_run_or_use_up_the_count(tw):
    await tw.executor({"t": (task := Task())})
    job = await tw.create(name="n", type="t", paused=True, schedule={"every": "1h", "count": 2})
    await rewind(tw, job, 5.5 * HOUR)

    resumed = await tw.post("/v1/jobs/n/resume")

    (skip,) = await tw.runs(job)
    assert (skip["status"], skip["errorCode"], skip["count"]) == ("SKIPPED", "paused", 5)
    assert time_of(resumed["nextRunAt"]) == time_of(job["createdAt"]) + HOUR / 2
    assert (task.attempts, await tw.sql("SELECT remaining FROM fires")) == ([], [(2,)])


async def test_a_one_off_that_fell_due_in_a_pause_runs_on_resume(tw):
    await tw.executor({"t": (task := Task())})
    job = await tw.create(name="n", type="t", paused=True)
    await tw.finished(await tw.create(type="t"))
    assert len(task.attempts) == 1

    await tw.post("/v1/jobs/n/resume")

    assert (await tw.finished(job))["status"] == "SUCCEEDED"


async def test_a_pause_holds_the_retry_of_an_attempt_that_was_running(tw):
    await tw.executor({"t": (task := Task(FAILURE, held=True)), "other": Task()})
    job = await tw.create(name="n", type="t", backoff=QUICK)
    await task.started()

    await tw.post("/v1/jobs/n/pause")
    task.release()
    await runs_reach(tw, job, 1)
    await tw.finished(await tw.create(type="other", schedule={"delay": "300ms"}))
    assert len(task.attempts) == 1
    task.outcome = SUCCESS
    await tw.post("/v1/jobs/n/resume")

    assert (await tw.finished(job))["attempts"] == 2


async def test_a_trigger_adds_one_fire_and_leaves_the_schedule_alone(tw):
    await tw.executor({"t": Task()})
    job = await tw.create(name="n", type="t", schedule={"every": "1h", "count": 1})
    keyed = {"headers": {"Idempotency-Key": "k"}}

    fire, again = [await tw.post("/v1/jobs/n/trigger", **keyed) for _ in range(2)]

    (run,) = await runs_reach(tw, job, 1)
    assert (run["fireId"], again) == (fire["fireId"], fire)
    await tw.until(job, status="SCHEDULED", nextRunAt=job["nextRunAt"])
    assert await tw.sql("SELECT remaining FROM fires") == [(1,)]


async def test_a_trigger_runs_a_paused_job_and_it_stays_paused(tw):
    await tw.executor({"t": Task()})
    job = await tw.create(name="n", type="t", paused=True, schedule={"every": "1h"})

    await tw.post("/v1/jobs/n/trigger")

    assert (await runs_reach(tw, job, 1))[0]["status"] == "SUCCEEDED"
    assert (await tw.job(job))["status"] == "PAUSED"


async def test_a_trigger_runs_a_finished_job_again_but_not_a_cancelled_one(tw):
    await tw.executor({"t": (task := Task(FAILURE))})
    job = await tw.create(name="n", type="t", maxRetries=0)
    await tw.until(job, status="FAILED")
    task.outcome = SUCCESS

    await tw.post("/v1/jobs/n/trigger")

    await tw.until(job, status="SUCCEEDED")
    await tw.create(name="gone", type="t", paused=True)
    await tw.delete("/v1/jobs/gone")
    assert await refusal(tw, "POST", "/v1/jobs/gone/trigger") == (409, "job_finished")


async def test_a_backfill_runs_the_range_once_and_again_only_by_force(tw):
    await tw.executor({"t": (task := Task())})
    job = await tw.create(name="n", type="t", schedule={"cron": "@daily"})

    dry = await tw.post("/v1/jobs/n/backfill", MARCH | {"dryRun": True})
    assert dry["occurrences"] == [f"2021-03-0{day}T00:00:00Z" for day in (1, 2, 3)]
    assert (await tw.post("/v1/jobs/n/backfill", MARCH))["count"] == 3
    first = await runs_reach(tw, job, 3)
    again = await tw.post("/v1/jobs/n/backfill", MARCH)
    assert (again["count"], again["alreadySucceeded"]) == (0, 3)
    await tw.post("/v1/jobs/n/backfill", MARCH | {"force": True})

    runs = await runs_reach(tw, job, 6)
    assert {run["fireId"] for run in runs} == {run["fireId"] for run in first}
    assert len(task.attempts) == 6
    await tw.until(job, nextRunAt=job["nextRunAt"])


async def test_a_backfill_of_an_interval_reaches_back_before_the_job_was_created(tw):
    await tw.create(name="n", type="t", schedule={"every": "1d", "startAt": "2020-01-01T06:00Z"})

    answer = await tw.post("/v1/jobs/n/backfill", MARCH | {"dryRun": True})

    assert answer["occurrences"] == [f"2021-03-0{day}T06:00:00Z" for day in (1, 2, 3)]


async def test_a_backfill_leaves_out_the_future_and_what_already_waits(tw):
    await tw.create(name="n", type="t", schedule={"every": "1h", "startAt": "2020-01-01T00:00Z"})
    around = {"startTime": (now() - 3 * HOUR).isoformat(), "endTime": "2100-01-01T00:00Z"}

    first, second = [await tw.post("/v1/jobs/n/backfill", around) for _ in range(2)]

    assert (first["count"], second["count"], second["alreadyWaiting"]) == (3, 0, 3)


async def test_backfills_that_make_no_sense_are_refused(tw):
    await tw.create(name="often", type="t", schedule={"cron": "* * * * * *"}, paused=True)
    await tw.create(name="once", type="t")
    backwards = {"startTime": MARCH["endTime"], "endTime": MARCH["startTime"]}

    too_many = await tw.request("POST", "/v1/jobs/often/backfill", MARCH)

    assert "end this backfill at 2021-03-01T02:46:40Z" in too_many.json["detail"]
    assert await refusal(tw, "POST", "/v1/jobs/often/backfill", backwards) == (422, "invalid")
    assert await refusal(tw, "POST", "/v1/jobs/once/backfill", MARCH) == (409, "not_recurring")


@pytest.mark.parametrize("every", ["1h", "1d", "1mo"])
async def test_an_interval_without_a_start_is_backfilled_by_counting_back(tw, every):
    job = await tw.create(name="n", type="t", schedule={"every": every})
    created = time_of(job["createdAt"])
    span = 2.5 * {"1h": HOUR, "1d": 24 * HOUR, "1mo": 720 * HOUR}[every]
    before = {"startTime": (created - span).isoformat(), "endTime": job["createdAt"]}

    answer = await tw.post("/v1/jobs/n/backfill", before)

    times = [time_of(at) for at in answer["occurrences"]]
    assert len(times) == 2
    assert all((created - at) % HOUR == timedelta() for at in times)
    await tw.until(job, nextRunAt=job["nextRunAt"])


@pytest.mark.parametrize("action", ["trigger", "backfill", "replay"])
async def test_a_finished_job_reopens_without_a_name_that_is_just_being_taken(tw, action):
    await tw.executor({"t": (task := Task(FAILURE))})
    once = {"every": "1s", "count": 1}
    other = await tw.create(type="t", paused=True)
    old = await tw.finished(await tw.create(name="n", type="t", maxRetries=0, schedule=once))
    path, body = {
        "trigger": ("/v1/jobs/n/trigger", None),
        "backfill": ("/v1/jobs/n/backfill", MARCH | {"endTime": "2021-03-01T00:00:01Z"}),
        "replay": ("/v1/dead-letters/replay", {"all": True}),
    }[action]
    task.outcome = SUCCESS
    waiting = "SELECT FROM pg_locks WHERE transactionid = pg_current_xact_id()::xid AND NOT granted"

    async with tw.db.transaction() as rival:
        await rival.execute(
            "UPDATE jobs SET name = 'n', holds_name = true WHERE id = $1", other["jobId"]
        )
        request = asyncio.create_task(tw.post(path, body))
        await eventually(lambda: rival.fetch(waiting))
    await request

    await tw.until(old, status="SUCCEEDED")
    assert (await tw.get("/v1/jobs/n"))["jobId"] == other["jobId"]
