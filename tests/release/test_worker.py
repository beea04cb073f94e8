"""The released worker against today's node."""

import asyncio
import signal

from tests.release.copies import printed, settings_of
from tests.support.installation import eventually
from tests.support.tasks import QUICK, no_fires_left, runs_reach


async def endings(tw, job):
    await tw.finished(job)
    return [(run["status"], run["errorCode"]) for run in await tw.runs(job)]


async def test_each_way_that_an_attempt_ends_is_recorded(released, tw):
    await released.start_worker(settings_of(tw))
    described = await tw.create(type="describe.run")
    stumbling = await tw.create(type="stumble", backoff=QUICK)
    failing = await tw.create(type="give_up")
    slow = await tw.create(type="hold", timeout="200ms", maxRetries=0)
    aborted = await tw.create(type="hold")
    burst = await tw.create_many([{"type": "echo", "payload": [n, "é"]} for n in range(300)])

    run = (await tw.until(described, status="SUCCEEDED"))["lastRun"]
    assert run["result"].pop("tenant") == "acme"
    assert run["result"] == {name: run[name] for name in run["result"]}
    assert await endings(tw, stumbling) == [
        ("FAILED", "ValueError"),
        ("FAILED", "not_yet"),
        ("SUCCEEDED", None),
    ]
    assert await endings(tw, failing) == [("FAILED", "unknown_customer")]
    assert await endings(tw, slow) == [("TIMED_OUT", "timeout")]
    assert len(await tw.all("/v1/dead-letters")) == 2

    await tw.until(aborted, status="RUNNING")
    await tw.delete(f"/v1/jobs/{aborted['jobId']}", abort="true")
    assert [run["status"] for run in await runs_reach(tw, aborted, 1)] == ["CANCELLED"]

    await no_fires_left(tw)
    results = {run["jobId"]: run["result"] for run in await tw.all("/v1/runs", type="echo")}
    assert results == {job["jobId"]: job["payload"] for job in burst}


async def test_it_renews_its_lease_and_drains(released, tw):
    worker = await released.start_worker(settings_of(tw) | {"TICKWHEEL_WORKER_LEASE": "9s"})
    job = await tw.create(type="hold")
    await tw.until(job, status="RUNNING")
    renewed = "SELECT FROM fires WHERE lease_until > started_at + interval '10s'"
    await eventually(lambda: tw.sql(renewed))

    worker.process.send_signal(signal.SIGTERM)
    await printed(worker, "Stopping")
    (released.home / job["jobId"]).touch()
    assert await asyncio.to_thread(worker.wait) == 0
    assert await endings(tw, job) == [("SUCCEEDED", None)]
