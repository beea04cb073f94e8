"""Requests that race with each other, and with claim, start and finish, on two nodes."""

import asyncio
import random
from collections import Counter

import pytest

from tests.support.installation import FAILURE, SUCCESS, Api
from tests.support.tasks import QUICK, Task, no_fires_left, now, runs_reach, time_of
from tickwheel.domain.wire import Outcome

EVERY_SECOND = {"cron": "* * * * * *"}


@pytest.fixture
async def apis(tw):
    first = Api(tw.http, tw.url, tw.key)
    await tw.start_node()
    return [first, tw]


def echo(attempt):
    payload = bytes(attempt.fire.payload).decode()
    if attempt.fire.fence % 3:
        return Outcome("SUCCEEDED", result=payload)
    return Outcome("FAILED", result=payload, error="again")


async def deadlocks(tw):
    rows = await tw.sql("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()")
    return rows[0][0]


async def at_random_moments(jobs, act, seed):
    """Acts on each job within two seconds. Gives the time at which each was answered."""
    dice = random.Random(seed)

    async def one(n, job, wait):
        await asyncio.sleep(wait)
        await act(n, f"/v1/jobs/{job['jobId']}")
        return job["jobId"], now()

    # Most land just after a whole second, when the cron jobs are claimed and started.
    to_second = 1 - now().microsecond / 1e6
    waits = [to_second + dice.choice([0, 1]) + dice.expovariate(30) for _ in jobs]
    return dict(await asyncio.gather(*map(one, range(len(jobs)), jobs, waits)))


async def test_twenty_racing_creates_with_one_key_make_one_job(tw, apis):
    replies = await asyncio.gather(
        *(
            apis[n % 2].request("POST", "/v1/jobs", {"type": "t"}, headers={"Idempotency-Key": "k"})
            for n in range(20)
        )
    )

    assert {(reply.status, reply.body) for reply in replies} == {(201, replies[0].body)}
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 19
    assert len(await tw.all("/v1/jobs")) == 1


async def test_racing_creates_of_one_name_make_one_job(tw, apis):
    replies = await asyncio.gather(
        *(apis[n % 2].request("POST", "/v1/jobs", {"type": "t", "name": "n"}) for n in range(20))
    )

    assert Counter(reply.status for reply in replies) == {201: 1, 409: 19}


async def test_racing_puts_leave_one_job_with_one_fire(tw, apis):
    body = {"type": "t", "schedule": {"delay": "1h"}}
    replies = await asyncio.gather(
        *(apis[n % 2].request("PUT", "/v1/jobs/n", body | {"payload": n}) for n in range(20))
    )

    assert Counter(reply.status for reply in replies) == {201: 1, 200: 19}
    assert sorted(reply.json["version"] for reply in replies) == list(range(1, 21))
    assert len(await tw.sql("SELECT FROM fires")) == 1


async def test_batches_that_put_the_same_names_in_opposite_orders_do_not_deadlock(tw, apis):
    jobs = [{"type": "t", "name": f"n{n}", "schedule": {"delay": "1h"}} for n in range(40)]

    await asyncio.gather(
        *(apis[n % 2].put("/v1/jobs/batch", {"jobs": jobs[:: (-1) ** n]}) for n in range(6))
    )

    assert [job["version"] for job in await tw.all("/v1/jobs")] == [6] * 40


async def test_of_racing_edits_with_one_etag_one_wins(tw, apis):
    job = await tw.create(type="t")
    path, headers = f"/v1/jobs/{job['jobId']}", {"If-Match": '"1"'}

    replies = await asyncio.gather(
        *(apis[n % 2].request("PATCH", path, {"payload": n}, headers=headers) for n in range(10))
    )

    assert Counter(reply.status for reply in replies) == {200: 1, 412: 9}


@pytest.mark.parametrize("overlap", ["allow", "queue"])
async def test_nothing_starts_after_a_cancel_and_no_cancelled_cron_lives_on(tw, apis, overlap):
    before = await deadlocks(tw)
    await tw.executor({"echo": Task(echo, takes=0.01)}, concurrency=30, lease=30)
    template = {"type": "echo", "schedule": EVERY_SECOND, "backoff": QUICK, "overlap": overlap}
    jobs = await tw.create_many([template] * 80)

    answered = await at_random_moments(jobs, lambda n, path: apis[n % 2].delete(path), seed=1)

    await no_fires_left(tw)
    started = [run for run in await tw.all("/v1/runs") if run["startedAt"]]
    assert started
    assert all(time_of(run["startedAt"]) < answered[run["jobId"]] for run in started)
    assert {job["status"] for job in await tw.all("/v1/jobs")} == {"CANCELLED"}
    assert await deadlocks(tw) == before


@pytest.mark.parametrize("change", [{}, {"schedule": {"every": "1s"}}])
async def test_the_old_definition_never_starts_after_an_edit(tw, apis, change):
    before = await deadlocks(tw)
    await tw.executor({"echo": Task(echo, takes=0.01)}, concurrency=30, lease=30)
    template = {"type": "echo", "schedule": EVERY_SECOND, "backoff": QUICK, "payload": "old"}
    jobs = await tw.create_many([template] * 60)

    answered = await at_random_moments(
        jobs, lambda n, path: apis[n % 2].patch(path, change | {"payload": "new"}), seed=2
    )

    for job in jobs:
        await runs_reach(tw, job, 1, startTime=answered[job["jobId"]].isoformat())
    runs = await tw.all("/v1/runs")
    old = [run for run in runs if run["result"] == "old"]
    assert 0 < len(old) < len(runs)
    assert all(time_of(run["startedAt"]) < answered[run["jobId"]] for run in old)
    heads = await tw.sql("SELECT job_id::text FROM fires WHERE state = 'head'")
    assert sorted(head[0] for head in heads) == sorted(answered)
    succeeded = [run["fireId"] for run in runs if run["status"] == "SUCCEEDED"]
    assert len(succeeded) == len(set(succeeded))
    assert await deadlocks(tw) == before


async def test_nothing_starts_after_a_pause_and_everything_goes_on_after_the_resume(tw, apis):
    task = Task(lambda attempt: FAILURE if attempt.fire.attempt == 1 else SUCCESS)
    await tw.executor({"t": task}, lease=30)
    template = {"type": "t", "schedule": EVERY_SECOND | {"count": 4}, "backoff": QUICK}
    jobs = await tw.create_many([template] * 40)
    paused = set()

    async def pause(n, path):
        if (await apis[n % 2].request("POST", f"{path}/pause")).status == 200:
            paused.add(path)

    answered = await at_random_moments(jobs, pause, seed=3)
    await tw.finished(await tw.create(type="t", schedule={"delay": "1s"}, backoff=QUICK))
    resumed = now()
    await asyncio.gather(*(tw.request("POST", f"{path}/resume") for path in paused))

    await no_fires_left(tw)
    assert paused
    for job in jobs:
        runs = await tw.runs(job)
        starts = [time_of(run["startedAt"]) for run in runs if run["startedAt"]]
        assert not [at for at in starts if answered[job["jobId"]] < at < resumed]
        assert sum(run["status"] == "SUCCEEDED" for run in runs) == 4


async def test_racing_triggers_each_make_a_fire(tw, apis):
    task = Task(takes=0.005)
    await tw.executor({"t": task}, lease=30)
    job = await tw.create(type="t", overlap="queue", schedule={"cron": "@yearly"})

    fires = await asyncio.gather(
        *(apis[n % 2].post(f"/v1/jobs/{job['jobId']}/trigger") for n in range(20))
    )

    runs = await runs_reach(tw, job, 20)
    assert sorted(run["fireId"] for run in runs) == sorted(fire["fireId"] for fire in fires)
    assert (task.most_running, task.times) == (1, sorted(set(task.times)))


async def test_racing_replays_run_each_dead_letter_once(tw, apis):
    task = Task(FAILURE)
    await tw.executor({"t": task}, lease=30)
    await tw.create_many([{"type": "t", "maxRetries": 0}] * 50)
    await no_fires_left(tw)
    task.outcome = SUCCESS

    answers = await asyncio.gather(
        *(apis[n % 2].post("/v1/dead-letters/replay", {"all": True}) for n in range(6))
    )

    await no_fires_left(tw)
    assert sum(answer["count"] for answer in answers) == 50
    assert len(task.attempts) == 100
