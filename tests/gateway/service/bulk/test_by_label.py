"""Pausing and resuming every job that has some labels."""

from tests.support.requests import LATER, problem
from tests.support.tasks import Task, no_fires_left, refusal

MINE = {"labels": {"team": "a", "kind": "b"}}
PATH = "/v1/jobs?label=team:a&label=kind:b"


async def test_only_unfinished_jobs_with_all_the_labels_change(tw):
    jobs = await tw.create_many([MINE | {"type": "t"}] * 1200)
    await tw.delete(f"/v1/jobs/{jobs[0]['jobId']}")
    await tw.post(f"/v1/jobs/{jobs[1]['jobId']}/pause")
    other = await tw.create(type="t", labels={"team": "a"})

    assert await tw.patch(PATH, {"paused": True}) == {"count": 1198}
    assert await tw.patch(PATH, {"paused": True}) == {"count": 0}
    await tw.executor({"t": (task := Task())}, concurrency=200)
    await tw.finished(other)
    assert len(task.attempts) == 1
    assert await tw.delete(PATH, dryRun="true") == {"count": 1199}

    assert await tw.patch(PATH, {"paused": False}) == {"count": 1199}
    await no_fires_left(tw)
    assert len(task.attempts) == 1200
    events = await tw.all(f"/v1/jobs/{jobs[2]['jobId']}/events")
    assert [event["action"] for event in events] == ["resumed", "paused", "created"]


async def test_a_job_that_cannot_be_resumed_is_named_and_stops_no_other(tw):
    good, bad = await tw.create_many([MINE | {"type": "t", "schedule": {"every": "1h"}}] * 2)
    await tw.sql("""UPDATE jobs SET schedule = '{"moon": 1}' WHERE id = $1""", bad["jobId"])
    assert await tw.patch(PATH, {"paused": True}) == {"count": 2}

    reply = await tw.request("PATCH", PATH, {"paused": False})

    assert bad["jobId"] in problem(reply, 409)["detail"]
    assert [(await tw.job(job))["status"] for job in (good, bad)] == ["SCHEDULED", "PAUSED"]


async def test_it_takes_labels_and_nothing_but_paused(tw):
    for path in ("/v1/jobs", "/v1/jobs?label=", "/v1/jobs?label=team"):
        assert await refusal(tw, "PATCH", path, {"paused": True}) == (422, "invalid")
    for body in ({}, {"paused": None}, {"paused": True, "priority": 1}):
        assert await refusal(tw, "PATCH", PATH, body) == (422, "invalid")


async def test_over_nats(tw, ask):
    await tw.create(**LATER, **MINE)
    assert (await ask("update", {"label": "team:a", "paused": True})).body == {"count": 1}
    assert (await ask("update", {"label": ["team:a"], "paused": False})).body == {"count": 1}
    assert "`jobId` to update one job" in (await ask("update", {"paused": True})).body["detail"]
    assert (await ask("update", {"label": "team:a", "payload": 1})).error == 422
