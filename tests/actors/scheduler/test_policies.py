"""`overlap` and `deadline`, together with retries, triggers and backfills."""

from datetime import timedelta

from tests.support.installation import FAILURE, SUCCESS
from tests.support.tasks import QUICK, Task, now, runs_reach, time_of

YEARLY = {"cron": "@yearly"}


def fails_at_first(attempt):
    return FAILURE if attempt.fire.attempt == 1 else SUCCESS


def outcomes(runs):
    return [run["errorCode"] or run["status"] for run in runs]


async def test_fires_overlap_by_default(tw):
    await tw.executor({"t": (task := Task(held=True))})
    await tw.create(type="t", schedule={"every": "1s"})

    await task.started(2)

    assert task.running == 2


async def test_skip_leaves_a_row_for_each_occurrence_during_a_run(tw):
    await tw.executor({"t": (task := Task(held=True))})
    job = await tw.create(type="t", overlap="skip", schedule={"every": "1s"})

    skip = (await runs_reach(tw, job, 1))[0]
    task.release()

    assert (skip["status"], skip["errorCode"], skip["startedAt"]) == ("SKIPPED", "overlap", None)
    assert "`overlap` is `skip`" in skip["error"]
    await task.started(2)
    assert task.most_running == 1


async def test_skip_also_holds_while_a_retry_is_awaited_and_for_triggers(tw):
    await tw.executor({"t": (task := Task(FAILURE))})
    job = await tw.create(type="t", overlap="skip", schedule=YEARLY, backoff={"initial": "1h"})
    await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await tw.until(job, waitingFor="retry")

    second = await tw.post(f"/v1/jobs/{job['jobId']}/trigger")

    runs = await tw.runs(job)
    assert (outcomes(runs), runs[1]["fireId"]) == (["broken", "overlap"], second["fireId"])
    assert len(task.attempts) == 1


async def test_queue_runs_one_at_a_time_in_order_with_retries_first(tw):
    await tw.start_node()
    task = Task(fails_at_first, held=True)
    for _ in range(2):
        await tw.executor({"t": task})
    job = await tw.create(
        type="t", overlap="queue", backoff=QUICK, schedule={"every": "1s", "count": 3}
    )
    await tw.until(job, status="RUNNING", waitingFor="previousRun")

    task.release()

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    first = time_of(job["nextRunAt"])
    assert task.times == [first + timedelta(seconds=n) for n in (0, 0, 1, 1, 2, 2)]
    assert task.most_running == 1


async def test_a_backfill_runs_one_at_a_time_and_in_full_under_skip(tw):
    await tw.executor({"t": (task := Task(takes=0.01))})
    job = await tw.create(type="t", overlap="skip", deadline="1m", schedule=YEARLY)

    await tw.post(
        f"/v1/jobs/{job['jobId']}/backfill",
        {"startTime": "2010-01-01T00:00Z", "endTime": "2015-01-01T00:00Z"},
    )

    assert outcomes(await runs_reach(tw, job, 5)) == ["SUCCEEDED"] * 5
    assert ([at.year for at in task.times], task.most_running) == (list(range(2010, 2015)), 1)


async def test_changing_overlap_to_allow_frees_the_queue(tw):
    await tw.executor({"t": (task := Task(held=True))})
    job = await tw.create(type="t", overlap="queue", schedule=YEARLY)
    for _ in range(3):
        await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await task.started(1)

    await tw.patch(f"/v1/jobs/{job['jobId']}", {"overlap": "allow"})

    await task.started(3)
    assert task.running == 3


async def test_a_fire_that_cannot_start_by_its_deadline_is_skipped_without_any_worker(tw):
    job = await tw.create(type="t", deadline="1s")

    done = await tw.finished(job)

    assert (done["status"], outcomes(await tw.runs(job))) == ("FAILED", ["deadline"])
    assert await tw.all("/v1/dead-letters") == []


async def test_a_deadline_counts_from_the_scheduled_time(tw):
    await tw.executor({"t": (task := Task())})
    past = {"runAt": (now() - timedelta(hours=1)).isoformat()}
    stale, fresh = await tw.create_many(
        [{"type": "t", "schedule": past, "deadline": deadline} for deadline in ("59m", "2h")]
    )

    assert (await tw.finished(stale))["lastRun"]["errorCode"] == "deadline"
    assert (await tw.finished(fresh))["status"] == "SUCCEEDED"
    assert len(task.attempts) == 1


async def test_a_deadline_does_not_cut_off_retries(tw):
    await tw.executor({"t": (task := Task(fails_at_first, held=True))})
    job = await tw.create(type="t", deadline="3s", backoff=QUICK)
    await task.started()
    await tw.finished(await tw.create(type="nobody", deadline="3s"))

    task.release()

    await tw.finished(job)
    assert outcomes(await tw.runs(job)) == ["broken", "SUCCEEDED"]


async def test_a_deadline_skips_what_queued_for_too_long(tw):
    await tw.executor({"t": (task := Task(held=True))})
    job = await tw.create(type="t", overlap="queue", deadline="3s", schedule=YEARLY)
    await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await task.started()

    await tw.post(f"/v1/jobs/{job['jobId']}/trigger")

    assert outcomes(await runs_reach(tw, job, 1)) == ["deadline"]
    task.release()
    assert outcomes(await runs_reach(tw, job, 2)) == ["deadline", "SUCCEEDED"]


async def test_end_at_finishes_a_job_and_jitter_shifts_all_its_fires_alike(tw):
    await tw.executor({"t": (task := Task())})
    start = (now() + timedelta(seconds=3)).replace(microsecond=0)
    window = {"startAt": start.isoformat(), "endAt": (start + timedelta(seconds=1)).isoformat()}
    job = await tw.create(type="t", schedule={"cron": "* * * * * *", "jitter": "900ms"} | window)

    assert (await tw.finished(job))["status"] == "SUCCEEDED"

    first, second = sorted(task.times)
    assert timedelta() <= first - start <= timedelta(milliseconds=900)
    assert second - first == timedelta(seconds=1)
