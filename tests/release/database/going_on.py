"""Checks that today's scheduler takes up all that a release left unfinished."""

from collections import defaultdict
from functools import partial
from operator import eq, lt

from standardwebhooks import Webhook

from tests.release.database.stock import PAYLOAD
from tests.support.installation import FINISHED, eventually
from tests.support.tasks import Task, runs_reach, time_of


async def check_that_all_goes_on(tw, jobs):
    """Starts a scheduler, and an executor whose attempts succeed. Gives those attempts."""
    # In a slow test, `catchUp` may rightly give up a fire that has a `missed_at`.
    fires = await tw.sql(
        """SELECT job_id::text, scheduled_for, status::text FROM fires JOIN jobs ON id = job_id
        WHERE state NOT IN ('head', 'paused_head') AND missed_at IS NULL AND tenant = 'acme'"""
    )
    ((upgraded,),) = await tw.sql("SELECT now()")
    # Stands in for the hours that delays, backoffs and the alert's cooldown would take.
    await tw.sql("UPDATE fires SET due_at = now() WHERE state = 'pending' AND due_at > now()")
    await tw.sql("UPDATE alerts SET quiet_until = now()")
    await tw.start_node(roles="scheduler,webhooks")
    task = Task()
    await tw.executor({job["type"]: task for job in jobs if job["type"] != "webhook"})

    unfinished = [job for job in jobs if job["status"] not in FINISHED]
    for job in unfinished:
        if job["paused"]:
            await tw.post(f"/v1/jobs/{job['jobId']}/resume")
    for job_id, at, status in fires:
        if status == "CANCELLED":
            await runs_reach(tw, {"jobId": job_id}, 1)
            assert not await tw.sql("SELECT FROM fires WHERE job_id = $1", job_id)
        else:
            await _succeeds(tw, job_id, partial(eq, at))
    for job in unfinished:
        cron = job["schedule"].get("cron", "")
        if "29 2" in cron:  # the next leap day is far off
            fire = await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
            await _succeeds(tw, job["jobId"], partial(eq, time_of(fire["scheduledFor"])))
        elif cron or "every" in job["schedule"]:
            await _succeeds(tw, job["jobId"], partial(lt, upgraded))
        else:
            await tw.until(job, status="SUCCEEDED")
    return task.attempts


async def _succeeds(tw, job_id, is_wanted):
    """Waits for a success of a fire whose scheduled time `is_wanted`."""

    async def probe():
        runs = await tw.all(f"/v1/jobs/{job_id}/runs", status="SUCCEEDED")
        return any(is_wanted(time_of(run["scheduledFor"])) for run in runs)

    try:
        await eventually(probe, 60)
    except AssertionError:
        raise AssertionError(f"it did not go on: {await tw.job({'jobId': job_id})}") from None


def check_the_attempts(jobs, earlier_runs, attempts):
    fires = defaultdict(list)
    for attempt in attempts:
        fires[attempt.fire.job_id].append(attempt.fire)

    def of(name):
        return fires[jobs[name]["jobId"]]

    assert of("dropped") == of("aborted") == of("immediate") == of("cancelled") == []
    assert bytes(of("paused")[0].payload) == PAYLOAD
    assert bytes(of("changed")[0].payload) == b'"new"'
    assert of("retrying")[0].attempt > 1
    assert of("running")[0].fence > max(run["fenceToken"] or 0 for run in earlier_runs)


async def check_the_webhooks(receiver, secrets):
    call = next(request for request in receiver.requests if request.path == "/delayed?a=b")
    assert (call.method, call.headers["X-Token"], call.body) == ("PUT", "secret", PAYLOAD)
    for secret in secrets:
        Webhook(secret).verify(call.body, dict(call.headers))

    def alerts():
        return [r.body for r in receiver.requests if r.path == "/busy/alert"]

    await eventually(lambda: any(b"second-alarm" in body for body in alerts()))


async def check_that_dead_letters_replay(tw, letters):
    replayed = await tw.post("/v1/dead-letters/replay", {"all": True})
    assert replayed["count"] == len(letters)
    for letter in letters:
        (run,) = await runs_reach(tw, letter, 1, status="SUCCEEDED")
        assert run["fireId"] == letter["fireId"]
