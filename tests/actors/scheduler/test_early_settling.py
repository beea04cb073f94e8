"""A crowd of heads is settled before its minute, and no job behaves differently for it."""

from datetime import timedelta

import pytest

from tests.support.installation import eventually
from tests.support.tasks import Task, now, rewind, time_of
from tickwheel.actors.scheduler import settler
from tickwheel.domain.ids import BUCKETS
from tickwheel.store.fires.settle import settle_early

YEARLY = {"cron": "@yearly"}
FIRES = """SELECT scheduled_for, due_at, state::text, origin::text, remaining, missed_at, start_by
    FROM fires WHERE job_id = $1 AND origin = 'schedule' ORDER BY scheduled_for"""


async def settle(tw, at, most=100):
    place = "", 0
    while place:
        async with tw.db.transaction() as session:
            place = await settle_early(session, at, range(BUCKETS), place, most)


async def states(tw, job):
    return [fire["state"] for fire in await tw.sql(FIRES, job["jobId"])]


async def early_and_not(tw, **job):
    early = await tw.create(type="t", **job)
    await settle(tw, time_of(early["nextRunAt"]))
    assert await states(tw, early) == ["pending", "head"]
    return early, await tw.create(type="t", **job)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/pause", None),
        ("PATCH", "", {"payload": 1, "priority": 3}),
        ("PATCH", "", {"overlap": "skip", "catchUp": "none", "deadline": "1h"}),
        ("PATCH", "", {"schedule": {"cron": "0 0 1 2 *"}}),
        ("PATCH", "", {"schedule": {"runAt": "2099-01-01T00:00:00Z"}}),
        ("DELETE", "", None),
    ],
)
async def test_a_change_does_the_same_to_a_job_that_was_settled_early(tw, method, path, body):
    jobs = await early_and_not(tw, schedule=YEARLY | {"count": 3}, deadline="1m")

    for job in jobs:
        assert (await tw.request(method, f"/v1/jobs/{job['jobId']}{path}", body)).status < 300

    early, other = [await tw.sql(FIRES, job["jobId"]) for job in jobs]
    assert early == other
    assert await tw.runs(jobs[0]) == []


async def test_it_is_shown_as_any_other(tw):
    jobs = await early_and_not(tw, schedule=YEARLY | {"count": 3})

    early, other = [await tw.job(job) for job in jobs]

    for field in ("nextRunAt", "status", "waiting"):
        assert early[field] == other[field]


async def test_those_that_depend_on_what_comes_are_left_and_keep_no_other_from_it(tw):
    kinds = [{"overlap": "skip"}, {"overlap": "queue"}, {"schedule": YEARLY | {"count": 1}}]
    left = await tw.create_many([{"type": "t", "schedule": YEARLY} | kind for kind in kinds] * 3)
    unreadable = await tw.create(type="t", schedule=YEARLY)
    await tw.sql("UPDATE jobs SET schedule = '[]' WHERE id = $1", unreadable["jobId"])
    plain = await tw.create_many([{"type": "u", "schedule": YEARLY}] * 7)

    await settle(tw, time_of(unreadable["nextRunAt"]), most=2)

    assert [await states(tw, job) for job in (*left, unreadable)] == [["head"]] * 10
    assert [await states(tw, job) for job in plain] == [["pending", "head"]] * 7


async def test_a_node_settles_a_crowd_before_the_minute_and_it_fires_at_its_time(tw, monkeypatch):
    monkeypatch.setattr(settler, "CROWD", 20)
    monkeypatch.setattr(settler, "LEAD", 60)
    await tw.executor({"t": (task := Task())})
    await eventually(lambda: now().second < 45, timeout=30)
    minute = now().replace(second=0, microsecond=0) + timedelta(minutes=1)
    job = {"type": "t", "schedule": {"every": "1d", "startAt": minute.isoformat()}}
    jobs = await tw.create_many([job] * 20)

    async def settled():
        return len(await tw.sql("SELECT FROM fires WHERE state = 'pending'")) == 20

    await eventually(settled)
    assert task.attempts == []
    await rewind(tw, jobs[0], timedelta(minutes=1))
    await task.started(1)
    assert task.attempts[0].fire.job_id == jobs[0]["jobId"]
