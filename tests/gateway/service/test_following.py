"""What requests may say in `after`, and what they may do to followers and to what those follow."""

import pytest

from tests.support.pipelines import after, all_counted, start_tasks, story
from tests.support.tasks import now, refusal, time_of
from tickwheel.domain.claiming.roster import Roster
from tickwheel.gateway.service.views import job_views
from tickwheel.store.jobs.lists import read_jobs_of_any_tenant

NEVER, RAN = {"type": "never"}, ("SUCCEEDED", [("SUCCEEDED", None)])
UNKNOWN = "0190a000-0000-7000-8000-000000000000"


async def test_names_are_bound_to_ids_and_the_job_says_what_it_waits_for(tw):
    first, unnamed = await tw.create(name="first", **NEVER), await tw.create(**NEVER)
    request = after(" first ", unnamed["jobId"].upper(), "second", first, when="FINISHED")
    second, job = await tw.create_many([NEVER | {"name": "second"}, request])

    ids = [first["jobId"], unnamed["jobId"], second["jobId"]]
    detail = f"`first`, `{ids[1]}`, `second` have not finished"
    for seen in (job, await tw.job(job), (await tw.all("/v1/jobs"))[0]):
        assert seen["after"] == {"jobs": ids, "when": "finished"}
        assert seen["waiting"] == {"reason": "jobs", "detail": detail}
        assert (seen["status"], seen["waitingFor"]) == ("SCHEDULED", "previousRun")
        assert seen["nextRunAt"] is None

    await tw.delete("/v1/jobs/first")
    await tw.delete("/v1/jobs/second")
    await tw.create(name="first", **NEVER)
    await all_counted(tw)
    assert (await tw.job(job))["waiting"]["detail"] == f"`{ids[1]}` has not finished"


async def test_a_long_wait_names_a_few_and_counts_the_rest(tw):
    names = [f"e{n:02}" for n in range(25)]
    *_, job = await tw.create_many([*(NEVER | {"name": name} for name in names), after(*names)])
    for seen in (job, await tw.job(job)):
        assert seen["waiting"]["detail"].endswith("`e08`, `e09` and 15 more have not finished")


@pytest.mark.parametrize(
    ("job", "field", "said"),
    [
        (after("nobody"), "after.jobs[0]", "there is no job `nobody`"),
        (after("one", UNKNOWN), "after.jobs[1]", "there is no job"),
        (after("theirs"), "after.jobs[0]", "there is no job"),
        (after("daily"), "after.jobs[0]", "is recurring"),
        (after("me", name="me"), "after.jobs[0]", "no job can follow itself"),
        (after("a b"), "after.jobs[0]", "use only ASCII"),
        (after(), "after.jobs", "at least 1"),
        (after(*["one"] * 1001), "after.jobs", "at most 1,000"),
        (after("one", when="done"), "after.when", "one of `failed`, `finished`, `succeeded`"),
        (after("one", schedule={"every": "1h"}), "after", "recurring job cannot"),
        ({"type": "ok", "after": ["one"]}, "after", "an object with some of `jobs`, `when`"),
        ({"type": "ok", "after": {}}, "after.jobs", "is missing"),
    ],
)
async def test_a_wrong_after_is_refused_with_its_cause(tw, job, field, said):
    await tw.create_many([NEVER | {"name": "one"}])
    await tw.create(name="daily", schedule={"cron": "@daily"}, **NEVER)
    await (await tw.tenant("other")).create(name="theirs", **NEVER)

    for method, path in (("POST", "/v1/jobs"), ("PUT", "/v1/jobs/me")):
        reply = await tw.request(method, path, job)
        assert (reply.status, reply.json["field"]) == (422, field)
        assert said in reply.json["detail"]
    assert len(await tw.all("/v1/jobs")) == 2


async def test_another_tenants_job_cannot_be_followed_by_its_id(tw):
    theirs = await (await tw.tenant("other")).create(**NEVER)
    assert await refusal(tw, "POST", "/v1/jobs", after(theirs)) == (422, "unknown_job")


@pytest.mark.parametrize("method", ["POST", "PUT"])
async def test_a_batch_in_the_wrong_order_does_not_follow_its_last_run(tw, method):
    await tw.create(name="export", **NEVER)
    await tw.delete("/v1/jobs/export")
    jobs = [after("export", name="merge"), NEVER | {"name": "export"}]

    reply = await tw.request(method, "/v1/jobs/batch", {"jobs": jobs})

    assert (reply.status, reply.json["field"]) == (422, "jobs[0].after.jobs[0]")
    assert "must come before its follower" in reply.json["detail"]


async def test_a_batch_may_follow_only_so_many_jobs(tw):
    jobs = [after(*(f"j{n}-{m}" for m in range(1000))) for n in range(21)]
    assert await refusal(tw, "POST", "/v1/jobs/batch", {"jobs": jobs}) == (413, "too_large")


async def test_after_cannot_be_edited_and_all_else_can(tw):
    a, b = await tw.create_many([NEVER | {"name": "a"}, NEVER | {"name": "b"}])
    job = await tw.put("/v1/jobs/f", after("a", "b"))
    fixed = 422, "after_fixed"

    for other in (after("a")["after"], after("a", "b", when="failed")["after"], None):
        assert await refusal(tw, "PATCH", "/v1/jobs/f", {"after": other}) == fixed
    assert await refusal(tw, "PUT", "/v1/jobs/f", {"type": "ok"}) == fixed
    assert await refusal(tw, "PATCH", "/v1/jobs/b", {"after": {"jobs": "a"}}) == fixed
    assert (await refusal(tw, "PATCH", "/v1/jobs/f", {"schedule": {"every": "1h"}}))[0] == 422
    assert (await tw.put("/v1/jobs/f", after(b, "a")))["version"] == 1

    await tw.sql("DELETE FROM jobs WHERE id = $1", a["jobId"])
    edited = await tw.put("/v1/jobs/f", after(a, b, type="never", payload=2))
    assert (edited["version"], edited["after"]) == (2, job["after"])
    assert not [warning for warning in edited["warnings"] if "last attempt" in warning]
    assert not await tw.sql("SELECT FROM fires WHERE job_id = $1", job["jobId"])


async def test_putting_a_pipeline_again_runs_only_what_follows_a_new_job(tw):
    await start_tasks(tw)
    jobs = [{"type": "ok", "name": "export"}, after("export", name="merge")]
    jobs += [after("merge", name="clean-up", when="failed")]
    jobs += [after("clean-up", name="last", when="finished")]

    async def put():
        items = (await tw.put("/v1/jobs/batch", {"jobs": jobs}))["items"]
        assert await story(tw, items[-1]) == RAN
        return [job["jobId"] for job in items]

    first = await put()
    assert await put() == first
    jobs[0]["payload"] = "tomorrow"
    assert not set(await put()) & set(first)


async def test_a_job_cannot_become_recurring_while_others_wait_for_it(tw):
    await tw.create(name="a", **NEVER)
    job, hourly = await tw.create(**after("a")), {"schedule": {"every": "1h"}}

    assert await refusal(tw, "PATCH", "/v1/jobs/a", hourly) == (409, "job_followed")
    assert await refusal(tw, "PUT", "/v1/jobs/a", NEVER | hourly) == (409, "job_followed")

    await tw.delete(f"/v1/jobs/{job['jobId']}")
    await tw.patch("/v1/jobs/a", hourly)


async def test_a_repeated_request_gets_its_first_answer_when_what_it_follows_is_gone(tw):
    await tw.create(name="a", **NEVER)
    key = {"Idempotency-Key": "k"}
    first = await tw.post("/v1/jobs", after("a"), headers=key)
    await tw.sql("DELETE FROM jobs WHERE name = 'a'")
    assert await tw.post("/v1/jobs", after("a"), headers=key) == first


async def test_a_follower_that_is_rescheduled_waits_for_both_its_time_and_its_jobs(tw):
    tasks = await start_tasks(tw)
    first = await tw.create(type="slow")
    job = await tw.create(**after(first, name="f", schedule={"delay": "1d"}))
    await tw.patch("/v1/jobs/f", {"schedule": {"delay": "0s"}})
    await tw.patch("/v1/jobs/f", {"schedule": {"delay": "2d"}})
    assert (await tw.job(job))["waiting"]["reason"] == "jobs"

    tasks["slow"].release()

    free = await tw.until(job, waiting=None)
    assert (time_of((await tw.job(free))["nextRunAt"]) - now()).days == 1
    await tw.patch("/v1/jobs/f", {"schedule": {}})
    assert await story(tw, job) == RAN
    assert len(tasks["ok"].attempts) == 1


async def test_a_paused_follower_runs_only_once_it_is_resumed_and_free(tw):
    tasks = await start_tasks(tw)
    first = await tw.create(type="slow")
    job = await tw.create(**after(first, name="f", paused=True))
    await tw.post("/v1/jobs/f/resume")
    await tw.post("/v1/jobs/f/pause")
    tasks["slow"].release()
    await tw.finished(first)
    await all_counted(tw)
    assert [row["state"] for row in await tw.sql("SELECT state FROM fires")] == ["held"]

    await tw.post("/v1/jobs/f/resume")

    assert await story(tw, job) == RAN


async def test_a_stored_after_that_cannot_be_read_is_left_and_the_job_still_follows(tw):
    await start_tasks(tw)
    await tw.create(name="a", **NEVER)
    job = await tw.create(**after("a", name="f", when="finished"))
    await tw.sql("UPDATE jobs SET after = '[1]' WHERE name = 'f'")

    assert (await tw.put("/v1/jobs/f", {"type": "ok", "payload": 1}))["unreadable"] == ["after"]
    assert (await tw.job(job))["waiting"]["reason"] == "jobs"
    await tw.delete("/v1/jobs/a")
    assert await story(tw, job) == RAN


async def test_followers_of_several_tenants_that_are_read_together_all_say_that_they_wait(tw):
    job_ids = []
    for api in (tw, await tw.tenant("other")):
        _, job = await api.create_many([NEVER | {"name": "a"}, after("a")])
        job_ids.append(job["jobId"])

    async with tw.db.session() as session:
        rows = await read_jobs_of_any_tenant(session, job_ids)
        views = await job_views(session, rows, Roster([], [], []))

    assert [view.waiting.detail for view in views] == ["`a` has not finished"] * 2
