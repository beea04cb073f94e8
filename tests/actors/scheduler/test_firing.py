"""A job's way from the API to history."""

import asyncio
from datetime import timedelta

from tests.support.installation import FAILURE, SUCCESS
from tests.support.tasks import QUICK, no_fires_left, time_of
from tickwheel.domain.wire import Outcome


async def succeed(attempt):
    return SUCCESS


async def fail(attempt):
    return FAILURE


async def test_a_one_off_runs_once_and_never_early(tw, receiver):
    job = await tw.create(target=receiver.url, payload={"n": 1}, schedule={"delay": "700ms"})
    assert time_of(job["nextRunAt"]) - time_of(job["createdAt"]) == timedelta(milliseconds=700)

    done = await tw.finished(job)

    (run,) = await tw.runs(job)
    (request,) = receiver.requests
    assert (done["status"], done["attempts"], done["nextRunAt"]) == ("SUCCEEDED", 1, None)
    assert done["lastRun"] == run
    assert run["scheduledFor"] == job["nextRunAt"]
    assert time_of(run["scheduledFor"]) <= time_of(run["startedAt"]) <= time_of(run["finishedAt"])
    assert (request.body, request.headers["webhook-id"]) == (b'{"n":1}', run["fireId"])
    assert await tw.sql("SELECT FROM fires") == []


async def test_a_cron_job_fires_at_each_occurrence(tw):
    await tw.executor({"tick": succeed})
    job = await tw.create(type="tick", schedule={"cron": "* * * * * *", "count": 3})

    assert (await tw.finished(job))["status"] == "SUCCEEDED"

    times = [time_of(run["scheduledFor"]) for run in await tw.runs(job)]
    first = time_of(job["nextRunAt"])
    assert sorted(times) == [first + timedelta(seconds=n) for n in range(3)]


async def test_failures_are_retried_with_growing_backoff_and_end_as_a_dead_letter(tw):
    await tw.executor({"flaky": fail})
    job = await tw.create(type="flaky", maxRetries=3, backoff=QUICK)

    done = await tw.finished(job)

    runs = await tw.runs(job)
    assert [(run["attempt"], run["status"]) for run in runs] == [
        (n, "FAILED") for n in (1, 2, 3, 4)
    ]
    assert len({run["fireId"] for run in runs}) == 1
    assert sorted(run["fenceToken"] for run in runs) == [run["fenceToken"] for run in runs]
    for n in range(3):
        waited = time_of(runs[n + 1]["startedAt"]) - time_of(runs[n]["startedAt"])
        assert waited >= timedelta(milliseconds=40 * 2**n)
    assert (done["status"], done["lastFailure"]) == ("FAILED", runs[-1])
    (letter,) = await tw.all("/v1/dead-letters")
    assert (letter["fireId"], letter["attempts"], letter["error"]) == (
        runs[0]["fireId"],
        4,
        "it broke",
    )


async def test_a_failing_fire_does_not_stop_or_fork_its_schedule(tw):
    await tw.executor({"flaky": fail})
    job = await tw.create(
        type="flaky", maxRetries=1, backoff=QUICK, schedule={"every": "1s", "count": 2}
    )

    await tw.finished(job)

    runs = await tw.runs(job)
    assert sorted(run["attempt"] for run in runs) == [1, 1, 2, 2]
    assert len({run["fireId"] for run in runs}) == 2


async def test_an_attempt_is_stopped_at_its_timeout_and_tried_again(tw):
    async def slow_at_first(attempt):
        if attempt.fire.attempt == 1:
            await asyncio.Event().wait()
        return Outcome("SUCCEEDED", result='"second time"')

    await tw.executor({"slow": slow_at_first})
    job = await tw.create(type="slow", timeout="100ms", backoff=QUICK)

    await tw.finished(job)

    first, second = await tw.runs(job)
    assert (first["status"], first["errorCode"]) == ("TIMED_OUT", "timeout")
    assert (second["status"], second["result"]) == ("SUCCEEDED", "second time")


async def test_a_task_without_a_worker_waits_unclaimed_until_one_comes(tw):
    job = await tw.create(type="later")
    other = await tw.create(target=f"{tw.url}/healthz", method="GET")
    await tw.finished(other)
    waiting = await tw.job(job)
    assert (waiting["status"], waiting["waitingFor"]) == ("SCHEDULED", "worker")

    await tw.executor({"later": succeed})

    assert (await tw.finished(job))["status"] == "SUCCEEDED"


async def test_a_running_attempt_shows_in_the_job_and_in_history(tw):
    release = asyncio.Event()

    async def wait(attempt):
        await release.wait()
        return SUCCESS

    worker = await tw.executor({"wait": wait})
    job = await tw.create(type="wait")

    await tw.until(job, status="RUNNING", attempts=1)
    (running,) = await tw.all("/v1/runs", status="RUNNING")
    assert [j["jobId"] for j in await tw.all("/v1/jobs", status="RUNNING")] == [job["jobId"]]
    assert await tw.all("/v1/jobs", status="SCHEDULED") == []
    release.set()
    await tw.finished(job)

    (run,) = await tw.runs(job)
    assert (running["workerId"], running["finishedAt"]) == (worker.subject, None)
    assert run == running | {"status": "SUCCEEDED", "finishedAt": run["finishedAt"]}


async def test_thousands_of_fires_each_run_exactly_once(tw):
    seen = []

    async def note(attempt):
        seen.append(attempt.fire.job_id)
        return SUCCESS

    await tw.start_node()
    for _ in range(2):
        await tw.executor({"note": note}, concurrency=200, lease=30)
    jobs = await tw.create_many([{"type": "note"}] * 3000)

    await no_fires_left(tw)
    assert sorted(seen) == sorted(job["jobId"] for job in jobs)
    assert len(await tw.all("/v1/runs", status="SUCCEEDED")) == 3000
    assert len(await tw.all("/v1/jobs", status="SUCCEEDED")) == 3000


async def test_the_largest_payloads_and_results_fit_their_messages(tw):
    async def echo(attempt):
        return Outcome("SUCCEEDED", result=bytes(attempt.fire.payload).decode())

    await tw.executor({"echo": echo}, concurrency=50)
    jobs = await tw.create_many([{"type": "echo", "payload": "x" * (256 * 1024 - 2)}] * 25)

    for job in jobs:
        run = (await tw.finished(job))["lastRun"]
        assert run["resultTruncated"]
        assert run["result"] == '"' + "x" * (16 * 1024 - 4)
