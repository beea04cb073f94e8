"""Names, PUT, PATCH, labels and cancelling."""

from datetime import timedelta

import pytest

from tests.support.installation import FAILURE, SUCCESS
from tests.support.tasks import Task, no_fires_left, refusal, runs_reach, time_of
from tickwheel.domain.wire import Claim, Outcome, Release
from tickwheel.store.fires.start import release

LATER = {"type": "t", "schedule": {"runAt": "2100-01-01T00:00:00Z"}}
DAILY = {"type": "t", "schedule": {"cron": "@daily"}}


async def test_a_name_means_the_unfinished_job_or_else_the_newest(tw):
    first = await tw.create(name="ann@example.com", **LATER)
    again = LATER | {"name": "ann@example.com"}
    assert await refusal(tw, "POST", "/v1/jobs", again) == (409, "name_taken")

    await tw.delete("/v1/jobs/ann@example.com")
    assert (await tw.get("/v1/jobs/ann@example.com"))["jobId"] == first["jobId"]
    second = await tw.create(**again)
    await tw.delete("/v1/jobs/ann@example.com")

    assert (await tw.get("/v1/jobs/ann@example.com"))["jobId"] == second["jobId"]


async def test_a_batch_with_a_taken_name_creates_nothing(tw):
    await tw.create(name="b", **LATER)
    jobs = [LATER | {"name": name} for name in "abc"]

    reply = await tw.request("POST", "/v1/jobs/batch", {"jobs": jobs})

    assert (reply.status, "`b`" in reply.json["detail"]) == (409, True)
    assert len(await tw.all("/v1/jobs")) == 1


async def test_putting_an_unchanged_job_touches_nothing_even_once_it_has_finished(tw):
    await tw.executor({"t": (task := Task())})
    body = {"type": "t", "payload": {"a": 1}, "labels": {"x": "1", "y": "2"}}
    done = await tw.finished(await tw.put("/v1/jobs/n", body))

    assert await tw.put("/v1/jobs/n", body | {"labels": {"y": "2", "x": "1"}}) == done

    changed = await tw.request("PUT", "/v1/jobs/n", body | {"payload": 2})
    assert (changed.status, changed.json["jobId"] != done["jobId"]) == (201, True)
    await tw.finished(changed.json)
    assert [bytes(attempt.fire.payload) for attempt in task.attempts] == [b'{"a":1}', b"2"]


async def test_put_replaces_the_whole_job_and_keeps_a_pause_unless_told(tw):
    await tw.put("/v1/jobs/n", DAILY | {"maxRetries": 1, "paused": True})

    kept = await tw.put("/v1/jobs/n", DAILY | {"payload": 1})
    lifted = await tw.put("/v1/jobs/n", DAILY | {"payload": 1, "paused": False})

    assert (kept["status"], kept["maxRetries"], kept["nextRunAt"]) == ("PAUSED", 10, None)
    assert (lifted["status"], lifted["jobId"]) == ("SCHEDULED", kept["jobId"])


async def test_a_delay_starts_again_with_each_put(tw):
    body = {"type": "t", "schedule": {"delay": "1h"}}
    first, second = [await tw.put("/v1/jobs/n", body) for _ in range(2)]

    assert second["jobId"] == first["jobId"]
    assert time_of(second["nextRunAt"]) == time_of(second["updatedAt"]) + timedelta(hours=1)
    assert time_of(second["nextRunAt"]) > time_of(first["nextRunAt"])
    assert await tw.runs(first) == []


async def test_a_put_during_the_run_of_a_debounced_job_runs_it_once_more(tw):
    await tw.executor({"t": (task := Task(held=True))})
    job = await tw.put("/v1/jobs/n", {"type": "t", "payload": 1, "schedule": {"delay": 0}})
    await task.started()

    await tw.put("/v1/jobs/n", {"type": "t", "payload": 2, "schedule": {"delay": "300ms"}})
    task.release()

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    assert [bytes(attempt.fire.payload) for attempt in task.attempts] == [b"1", b"2"]
    assert len({run["fireId"] for run in await tw.runs(job)}) == 2


def payloads(task):
    return [bytes(attempt.fire.payload) for attempt in task.attempts]


def echo(attempt):
    return Outcome("SUCCEEDED", result=bytes(attempt.fire.payload).decode())


@pytest.mark.parametrize(
    ("fields", "first_fails"),
    [
        ({}, False),
        ({"maxRetries": 0}, True),
        ({"overlap": "skip"}, True),
        ({"schedule": {"runAt": "2020-01-01T00:00:00Z"}}, False),
        ({"schedule": {"delay": 0}}, False),
    ],
    ids=["now", "no retries", "skip", "past", "delay"],
)
async def test_the_latest_of_the_puts_during_an_attempt_runs_after_it(tw, fields, first_fails):
    task = Task(lambda a: FAILURE if first_fails and a is task.attempts[0] else echo(a), held=True)
    await tw.executor({"t": task})
    body = {"name": "n", "type": "t"} | fields
    job = await tw.put("/v1/jobs/n", body | {"payload": 1})
    await task.started()

    await tw.put("/v1/jobs/batch", {"jobs": [body | {"payload": 2}]})
    put = await tw.put("/v1/jobs/n", body | {"payload": 3})
    assert (put["jobId"], put["warnings"]) == (job["jobId"], [])
    await tw.until(job, status="RUNNING", waitingFor="previousRun")
    task.release()

    done = await tw.finished(job)
    assert (done["status"], done["lastRun"]["result"]) == ("SUCCEEDED", 3)
    assert (payloads(task), task.most_running, len(set(task.times))) == ([b"1", b"3"], 1, 2)
    assert await tw.all("/v1/dead-letters") == []


async def test_a_put_outlives_the_loss_of_the_attempt_that_it_waits_for(tw):
    lost = await tw.executor({"t": (first := Task(held=True))}, lease=1)
    job = await tw.put("/v1/jobs/n", {"type": "t", "payload": 1})
    await first.started()
    await tw.put("/v1/jobs/n", {"type": "u", "payload": 2})

    await lost.kill()
    await tw.executor({"u": (second := Task())})

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    assert payloads(second) == [b"2"]


async def test_a_put_runs_once_if_the_attempt_that_it_waits_for_is_handed_back(tw):
    await tw.executor({"t": (first := Task(held=True)), "u": (second := Task())}, lease=600)
    job = await tw.put("/v1/jobs/n", {"type": "t", "payload": 1})
    fire = (await first.started())[0].fire
    await tw.put("/v1/jobs/n", {"type": "u", "payload": 2})

    ((token,),) = await tw.sql("SELECT token FROM fires WHERE fence = $1", fire.fence)
    claims = [Claim(fire.job_id, fire.scheduled_for, fire.fence)]
    async with tw.db.transaction() as session:
        assert await release(session, Release(token=token, claims=claims)) == {}

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    assert payloads(second) == [b"2"]


async def test_a_put_during_a_triggered_attempt_or_a_last_occurrence_runs_too(tw):
    await tw.executor({"quick": Task(), "t": (task := Task(held=True))})
    await tw.finished(await tw.put("/v1/jobs/a", {"type": "quick"}))
    await tw.sql("UPDATE jobs SET task = 't', lane = replace(lane, 'quick', 't')")
    await tw.post("/v1/jobs/a/trigger")
    last = {"type": "t", "schedule": {"every": "1s", "count": 1}}
    await tw.put("/v1/jobs/b", last)
    await task.started(2)

    await tw.put("/v1/jobs/a", {"type": "t", "payload": 1})
    await tw.put("/v1/jobs/b", last | {"payload": 2})
    task.release()

    await no_fires_left(tw)
    assert sorted(payloads(task)[2:]) == [b"1", b"2"]


async def test_neither_an_unchanged_put_nor_a_patch_runs_a_running_job_again(tw):
    await tw.executor({"t": (task := Task(held=True))})
    job = await tw.put("/v1/jobs/n", {"type": "t", "payload": 1})
    await task.started()

    same = await tw.put("/v1/jobs/n", {"type": "t", "payload": 1})
    labelled = await tw.patch("/v1/jobs/n", {"labels": {"a": "b"}})
    too_late = await tw.patch("/v1/jobs/n", {"payload": 2})
    task.release()

    await tw.finished(job)
    assert (same["version"], labelled["warnings"], payloads(task)) == (1, [], [b"1"])
    assert "trigger it" in too_late["warnings"][0]


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
async def test_turning_a_recurring_job_into_a_one_off_gets_a_warning(tw, method):
    async def warned(schedule):
        body = {"type": "t", "paused": True, "schedule": schedule}
        reply = await tw.request(method, "/v1/jobs/n", body)
        return any("was recurring" in warning for warning in reply.json["warnings"])

    await tw.put("/v1/jobs/n", DAILY)
    steps = [{"every": "1h"}, None, {"delay": "1h"}, {"cron": "@yearly"}, LATER["schedule"]]
    assert [await warned(step) for step in steps] == [False, True, False, False, True]


async def test_a_batch_put_creates_changes_and_leaves_alone_or_does_nothing(tw):
    await tw.put("/v1/jobs/batch", {"jobs": [DAILY | {"name": name} for name in "ab"]})
    jobs = [DAILY | {"name": "c"}, DAILY | {"name": "b", "payload": 1}, DAILY | {"name": "a"}]

    bad = await tw.request("PUT", "/v1/jobs/batch", {"jobs": [*jobs, {"name": "d"}]})
    assert (bad.status, bad.json["detail"][:9]) == (422, "`jobs[3]`")
    assert [job["version"] for job in await tw.all("/v1/jobs")] == [1, 1]

    items = (await tw.put("/v1/jobs/batch", {"jobs": jobs}))["items"]
    assert [(job["name"], job["version"]) for job in items] == [("c", 1), ("b", 2), ("a", 1)]


async def test_only_a_new_schedule_moves_the_next_fire(tw):
    job = await tw.create(type="t", schedule={"every": "1h"})
    path = f"/v1/jobs/{job['jobId']}"

    same = await tw.patch(path, {"payload": 1, "schedule": {"every": "60m"}})
    moved = await tw.patch(path, {"schedule": {"every": "2h"}})

    assert same["nextRunAt"] == job["nextRunAt"]
    ahead = time_of(moved["nextRunAt"]) - time_of(moved["updatedAt"])
    assert timedelta(hours=2) <= ahead < timedelta(hours=2, milliseconds=1)
    assert moved["payload"] == 1


async def test_an_edit_to_an_earlier_time_does_not_wait_for_the_old_one(tw):
    await tw.executor({"t": Task()})
    job = await tw.create(**LATER)

    await tw.patch(f"/v1/jobs/{job['jobId']}", {"schedule": {"delay": "100ms"}})

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    path = f"/v1/jobs/{job['jobId']}"
    assert await refusal(tw, "PATCH", path, {"payload": 1}) == (409, "job_finished")


async def test_a_waiting_retry_takes_the_new_definition(tw):
    await tw.executor({"old": Task(FAILURE), "new": (new := Task())})
    job = await tw.create(type="old", backoff={"initial": "3s"})
    await tw.until(job, waitingFor="retry")

    await tw.patch(f"/v1/jobs/{job['jobId']}", {"type": "new", "payload": "mended"})

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    assert [(bytes(a.fire.payload), a.fire.attempt) for a in new.attempts] == [(b'"mended"', 2)]


async def test_rescheduling_a_one_off_drops_its_retry(tw):
    await tw.executor({"t": Task(FAILURE)})
    job = await tw.create(type="t", backoff={"initial": "1h"})
    await tw.until(job, waitingFor="retry")

    moved = await tw.patch(f"/v1/jobs/{job['jobId']}", LATER)

    assert (moved["nextRunAt"], moved["waitingFor"]) == ("2100-01-01T00:00:00Z", None)
    assert [run["status"] for run in await tw.runs(job)] == ["FAILED", "CANCELLED"]


async def test_a_masked_header_keeps_its_value(tw, receiver):
    job = await tw.create(target=receiver.url, headers={"X-Token": "s3cret"}, paused=True)

    headers = job["headers"] | {"X-New": "1"}
    await tw.patch(f"/v1/jobs/{job['jobId']}", {"headers": headers, "paused": False})

    (request,) = await receiver.received()
    assert job["headers"] == {"X-Token": "********"}
    assert (request.headers["X-Token"], request.headers["X-New"]) == ("s3cret", "1")


async def test_cancel_lets_a_running_attempt_end_and_does_not_retry_it(tw):
    await tw.executor({"t": (task := Task(FAILURE, held=True))})
    job = await tw.create(type="t", backoff={"initial": "1ms"})
    await task.started()

    first = await tw.delete(f"/v1/jobs/{job['jobId']}")
    assert await tw.delete(f"/v1/jobs/{job['jobId']}") == first
    task.release()

    await no_fires_left(tw)
    assert [run["status"] for run in await tw.runs(job)] == ["FAILED"]
    assert (await tw.job(job))["status"] == "CANCELLED"
    assert await tw.all("/v1/dead-letters") == []


async def test_abort_stops_a_running_attempt_also_after_a_plain_cancel(tw):
    await tw.executor({"t": (task := Task(SUCCESS, held=True))})
    job = await tw.create(type="t")
    await task.started()
    await tw.delete(f"/v1/jobs/{job['jobId']}")

    await tw.delete(f"/v1/jobs/{job['jobId']}", abort="true")

    (run,) = await runs_reach(tw, job, 1)
    assert (run["status"], run["errorCode"], task.running) == ("CANCELLED", "aborted", 0)


async def test_cancel_by_label_takes_just_the_jobs_that_have_all_the_labels_now(tw):
    both = {"team": "a:b", "env": "prod"}
    await tw.create_many([DAILY | {"labels": both}] * 1200)
    await tw.create(name="other", labels={"team": "a:b"}, **DAILY)
    await tw.create(name="relabelled", labels=both, **DAILY)
    await tw.patch("/v1/jobs/relabelled", {"labels": {"env": "prod"}})
    labels = [("label", "team:a:b"), ("label", "env:prod")]

    counts = [(await tw.request("DELETE", "/v1/jobs", params=labels)).json for _ in range(2)]

    assert counts == [{"count": 1200}, {"count": 0}]
    left = await tw.all("/v1/jobs", status="SCHEDULED")
    assert [job["name"] for job in left] == ["relabelled", "other"]
    assert len(await tw.sql("SELECT FROM fires")) == 2
    assert await refusal(tw, "DELETE", "/v1/jobs") == (422, "invalid")


async def test_events_tell_who_did_what(tw):
    colleague = await tw.tenant("acme")
    await tw.put("/v1/jobs/n", DAILY)
    await colleague.patch("/v1/jobs/n", {"payload": 1, "maxRetries": 2})
    for action in ("pause", "pause", "resume", "trigger"):
        await tw.post(f"/v1/jobs/n/{action}")
    await colleague.delete("/v1/jobs/n")

    events = (await tw.all("/v1/jobs/n/events", limit=2))[::-1]

    assert [(e["action"], colleague.key.startswith(e["by"])) for e in events] == [
        ("created", False),
        ("edited", True),
        ("paused", False),
        ("resumed", False),
        ("triggered", False),
        ("cancelled", True),
    ]
    assert events[1]["detail"] == "maxRetries, payload"
