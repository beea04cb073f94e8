import re

from tests.gateway.dashboard.history.staging import YEARLY, add_runs, link, page_says, path_of
from tests.gateway.dashboard.looking import LATER, says
from tests.support.installation import FAILURE
from tests.support.tasks import Task, runs_reach
from tickwheel.domain.text.phrases import clock
from tickwheel.store import backlog


async def test_an_error_and_its_retry_stay_in_view_behind_many_skips(tw, visitor):
    await tw.executor({"t": Task(FAILURE)})
    job = await tw.create(type="t", schedule=YEARLY, overlap="queue", backoff={"initial": "1h"})
    fire = await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await runs_reach(tw, job, 1)
    await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await add_runs(tw, job, 100_000)
    ((due,),) = await tw.sql("SELECT due_at FROM fires WHERE attempts = 1")

    await says(visitor, job, "Waiting to retry", "it broke", clock(due, "Asia/Tokyo"), clock(due))

    failures = await visitor.get(path_of(job), status="UNSUCCESSFUL")
    assert re.findall(r'id="fire-([^"]+)"', failures.html) == [fire["fireId"]]
    assert "Next page" not in failures.text
    seen = await visitor.get(path_of(job, fire["fireId"]))
    assert ">it broke</pre>" in seen.html
    assert "Look further" not in seen.text


async def test_a_failure_for_good_stays_in_view_behind_a_skip(tw, visitor):
    await tw.executor({"t": Task(FAILURE)})
    job = await tw.create(type="t", schedule=YEARLY, maxRetries=0)
    await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await runs_reach(tw, job, 1)
    await add_runs(tw, job, 30)
    seen = await visitor.get(path_of(job))
    assert link(seen, "Its dead letters") == f"/ui/dead-letters?job={job['jobId']}"
    await tw.delete("/v1/dead-letters", all="true")
    await says(visitor, job, "The last attempt failed", "it broke", "The last fire was skipped")


async def test_every_time_is_in_the_jobs_zone_with_utc_written_beside_it(tw, visitor):
    await tw.executor({"t": Task()})
    job = await tw.create(type="t", schedule=YEARLY)
    fire = await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    await runs_reach(tw, job, 1)
    for path in (path_of(job), path_of(job, fire["fireId"]), "/ui/runs"):
        page = (await visitor.get(path)).html
        zoned = re.findall(r' JST</time> <span class="utc">[-\d :]+ UTC<', page)
        assert len(zoned) == page.count("<time") > 0, path


async def with_a_worker_that_gets_nothing(tw):
    await tw.stop_nodes()
    await tw.start_node(roles="gateway")
    await tw.sql(
        """WITH node AS (
            INSERT INTO nodes (id, roles, first_bucket, last_bucket, lease_until, schema_version)
            SELECT 'idle', '{scheduler}', 0, 255, now() + interval '1h', max(schema_version)
            FROM nodes)
        INSERT INTO executors VALUES ('w', '{t}', 20, now(), now() + interval '1h')"""
    )


async def test_a_backlog_whose_count_was_cut_is_not_given(tw, visitor, monkeypatch):
    await with_a_worker_that_gets_nothing(tw)
    job, *_ = await tw.create_many([{"type": "t"}] * 120)
    await says(visitor, job, "The backlog is 120. 0 running")
    monkeypatch.setattr(backlog, "QUICK", 100)
    seen = await page_says(visitor, path_of(job), "0 running, on 1 worker")
    assert "The backlog is" not in seen.text


async def test_a_limit_with_room_for_a_moment_is_still_the_cause(tw, visitor):
    await with_a_worker_that_gets_nothing(tw)
    await tw.put("/v1/limits/slow", {"rate": 1})
    job, *_ = await tw.create_many([{"type": "t", "limitName": "slow"}] * 5)
    await tw.until(job, waitingFor="capacity")
    await says(visitor, job, "Waiting for the limit slow", "1 start in 1s")
    assert link(await visitor.get(path_of(job)), "See the limit") == "/ui/limits?name=slow"


async def test_a_hold_is_linked_to_and_no_command_is_asked_for(tw, visitor):
    await tw.put("/v1/holds/t", {})
    seen = await visitor.get(path_of(await tw.create(type="t")))
    assert link(seen, "See the hold") == "/ui/holds?task=t"
    assert "tickwheel holds" not in seen.text


async def test_edit_is_offered_where_an_edit_is_taken(tw, visitor, stranger):
    await tw.executor({"good": Task(), "bad": Task(FAILURE)})
    jobs = [await tw.create(**LATER)]
    jobs += [await tw.finished(await tw.create(type=t, maxRetries=0)) for t in ("bad", "good")]
    offers = [link(await visitor.get(path_of(job)), "Edit") for job in jobs]
    assert offers == [f"{path_of(jobs[0])}/edit", f"{path_of(jobs[1])}/edit", None]
    reader = await stranger().sign_in((await tw.tenant("acme", read_only=True)).key)
    assert link(await reader.get(path_of(jobs[0])), "Edit") is None


async def listed(visitor, address, name):
    """The ids on every page of one list of relatives."""
    ids = []
    while address:
        seen = await visitor.get(address)
        ids += re.findall(rf'<li id="{name}-([^"]+)"', seen.html)
        address = link(seen, "Next")
    return ids


async def test_what_is_still_awaited_comes_first_and_each_is_listed_once(tw, visitor):
    await tw.executor({"t": Task()})
    done = await tw.create_many([{"type": "t"}] * 43)
    awaited = await tw.create_many([LATER] * 2)
    ids = [job["jobId"] for job in awaited + done]
    job = await tw.create(type="t", after={"jobs": ids})
    seen = await page_says(visitor, path_of(job), "It still waits for 2.")
    assert "Follows 45 jobs" in seen.text
    assert await listed(visitor, path_of(job), "follows") == ids

    await tw.delete(f"/v1/jobs/{ids[0]}")
    seen = await page_says(visitor, path_of(job), "was cancelled, so this job will be skipped")
    assert link(seen, "One of them") == path_of(awaited[0])
    await tw.delete(f"/v1/jobs/{ids[1]}", erase="true")
    seen = await page_says(visitor, path_of(job), "It was skipped for the ending of")
    assert link(seen, "this one") == path_of(awaited[0])


async def test_followers_are_paged_and_counted_up_to_a_bound(tw, visitor):
    first = await tw.create(**LATER)
    jobs = await tw.create_many([{"type": "t", "after": {"jobs": [first["jobId"]]}}] * 45)
    assert "Followed by 45 jobs" in (await visitor.get(path_of(first))).text
    found = await listed(visitor, path_of(first), "followers")
    assert sorted(found) == [job["jobId"] for job in jobs]

    await tw.sql(
        "INSERT INTO follows SELECT gen_random_uuid(), $1 FROM generate_series(1, 20000)",
        first["jobId"],
    )
    seen = await visitor.get(path_of(first))
    assert "Followed by 10,000 or more jobs" in seen.text
    assert seen.html.count('<li id="followers-') == 20
    await tw.sql(
        "INSERT INTO follows SELECT $1, gen_random_uuid(), false FROM generate_series(1, 20000)",
        jobs[0]["jobId"],
    )
    shown = re.findall(r'<li id="follows-([^"]+)"', (await visitor.get(path_of(jobs[0]))).html)
    assert (shown[0], len(shown)) == (first["jobId"], 20)
    assert (await visitor.get(path_of(first), followers="x")).status == 422


async def test_lateness_and_durations_are_not_rounded_to_minutes(tw, visitor):
    await tw.executor({"t": Task()})
    job = await tw.finished(await tw.create(type="t"))
    await tw.sql(
        """UPDATE job_runs SET started_at = scheduled_for + interval '72s',
            finished_at = scheduled_for + interval '171s'"""
    )
    own = (await visitor.get(path_of(job))).text
    assert ("started 72 s later" in own, "99 s" in own) == (True, True)
    assert "99 s" in (await visitor.get("/ui/runs")).text

    waiting = await tw.create(type="unserved")
    await tw.sql("UPDATE fires SET due_at = now() - interval '150s'")
    assert re.search(
        r"Due (2\.[5-9]\d?|3\.?\d*) min ago", (await visitor.get(path_of(waiting))).text
    )
