import asyncio
import html
import re

import pytest

from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.tasks import time_of
from tickwheel.domain.ids import BUCKETS
from tickwheel.domain.jobs.options import OPTIONS
from tickwheel.domain.problems import Invalid
from tickwheel.store.fires.settle import settle_early

LATER = {"type": "report", "schedule": {"delay": "1h"}}


async def says(visitor, job, *phrases):
    """Waits until the top of the job's page has them all."""

    async def probe():
        top = (await visitor.get(f"/ui/jobs/{job['jobId']}")).text.partition("Attempts")[0]
        return all(phrase in top for phrase in phrases)

    await eventually(probe)


async def test_a_jobs_page_begins_with_why_it_has_not_run(tw, visitor):
    async def hang(attempt):
        await asyncio.Event().wait()

    async def fail(attempt):
        return FAILURE

    await tw.executor({"hang": hang, "fail": fail})
    await tw.executor({"narrow": hang}, concurrency=1)
    await tw.put("/v1/limits/one", {"concurrency": 1})
    running = await tw.until(await tw.create(type="hang", limitName="one"), status="RUNNING")
    await tw.until(await tw.create(type="narrow"), status="RUNNING")
    hourly = {"every": "1h"}
    cases = [
        ({"type": "absent"}, "Waiting for a worker", "no live worker offers absent"),
        ({"type": "absent", "schedule": hourly}, "No worker offers absent"),
        ({"type": "absent", "deadline": "1s"}, "was skipped", "deadline"),
        ({"type": "hang", "limitName": "one"}, "Waiting for the limit one", "1 at once"),
        ({"type": "narrow"}, "Waiting for a free slot", "1 worker with 1 slot"),
        ({"type": "hang", "schedule": {"every": "1s"}, "overlap": "queue"}, "the previous run"),
        ({"type": "hang", "timeout": "1s", "maxRetries": 0}, "Failed for good", "1 attempt"),
        ({"type": "fail", "backoff": {"initial": "1h"}}, "Waiting to retry", "it broke"),
        ({"type": "fail", "paused": True}, "held until it is resumed"),
        ({"type": "fail", "schedule": hourly}, "On schedule", "has not run yet"),
    ]
    jobs = await tw.create_many([job for job, *_ in cases])
    await says(visitor, running, "Attempt 1 is running")
    for job, (_, *phrases) in zip(jobs, cases, strict=True):
        await says(visitor, job, *phrases)
    assert "waits for a worker" in (await visitor.get("/ui/jobs", type="absent")).text
    for path in ("/ui/", "/ui/tasks"):
        assert "No worker offers absent" in (await visitor.get(path)).text


async def test_a_later_success_does_not_hide_a_dead_letter(tw, visitor):
    outcomes = [FAILURE, SUCCESS]

    async def report(attempt):
        return outcomes.pop(0)

    await tw.executor({"report": report})
    job = await tw.create(type="report", schedule={"every": "1h"}, maxRetries=0)
    await visitor.submit(f"/ui/jobs/{job['jobId']}", action="trigger", once="a")
    await says(visitor, job, "The last attempt failed", "Its dead letters")
    await visitor.submit(f"/ui/jobs/{job['jobId']}", action="trigger", once="b")
    await says(visitor, job, "On schedule", "A fire failed for good", "it broke")


async def test_it_tells_when_no_node_schedules(tw, visitor):
    await tw.stop_nodes()
    await tw.start_node(roles="gateway")
    await says(visitor, await tw.create(**LATER), "No node has the scheduler role")


async def test_next_fires_are_the_same_once_the_first_is_settled_early(tw, visitor):
    job = await tw.create(type="t", name="j", schedule={"cron": "@yearly", "count": 3})
    first = time_of(job["nextRunAt"])
    async with tw.db.transaction() as session:
        await settle_early(session, first, range(BUCKETS), ("", 0), 1)

    page = (await visitor.get("/ui/jobs/j")).text

    assert [f"{first.year + n}-01-01" in page for n in range(4)] == [True, True, True, False]


async def test_next_fires_are_the_jobs_own(tw, visitor):
    schedule = {"every": "1d", "jitter": "1h", "count": 3, "timezone": "Asia/Tokyo"}
    job = await tw.create(type="report", schedule=schedule)
    seen = await visitor.get(f"/ui/jobs/{job['jobId']}")
    times = re.findall(r'<li><time datetime="([^"]+)">[^<]+ JST', seen.html)
    assert len(times) == 3
    assert {time[10:19] for time in times} == {job["nextRunAt"][10:19]}


async def test_attempts_link_to_their_trace_if_a_viewer_is_set(tw, receiver, visitor):
    job = await tw.finished(await tw.create(target=receiver.url))
    path, trace = f"/ui/jobs/{job['jobId']}", job["lastRun"]["traceId"]
    assert ">Trace</a>" not in (await visitor.get(path)).html
    await tw.start_node(roles="gateway", trace_url='https://t.example/?q={"id":"{trace_id}"}')
    link = re.search(r'href="([^"]+)"[^>]*>Trace</a>', (await visitor.get(path)).html)[1]
    assert html.unescape(link) == f'https://t.example/?q={{"id":"{trace}"}}'
    for wrong in ("https://t.example/", "javascript:{trace_id}"):
        with pytest.raises(Invalid, match="where the id goes"):
            tw.settings(trace_url=wrong)


async def test_jobs_are_searched_filtered_and_paged(tw, visitor):
    async def names(**query):
        return re.findall(r">(job-\d+)</a>", (await visitor.get("/ui/jobs", **query)).html)

    jobs = await tw.create_many(
        [LATER | {"name": f"job-{n:02}", "labels": {"odd": str(n % 2)}} for n in range(60)]
    )
    await tw.post("/v1/jobs/job-07/pause")
    assert await names(namePrefix="job-1", label="odd:1") == [f"job-1{n}" for n in "13579"]
    assert await names(status="PAUSED", type="") == ["job-07"]
    first = await visitor.get("/ui/jobs", type="report")
    following = html.unescape(re.search(r'rel="next" href="([^"]+)"', first.html)[1])
    assert "type=report" in following
    assert (await visitor.get(following)).text.count("job-") == 10
    by_id = await visitor.get("/ui/jobs", namePrefix=jobs[3]["jobId"].upper())
    assert by_id.headers["Location"] == f"/ui/jobs/{jobs[3]['jobId']}"


async def test_bad_input_gets_a_page_that_names_the_cause(tw, visitor):
    for path, status, cause in [
        ("/ui/jobs?label=nocolon", 422, "label"),
        ("/ui/jobs?status=ASLEEP", 422, "ASLEEP"),
        ("/ui/jobs?namePrefix=%00", 422, "namePrefix"),
        ("/ui/jobs?cursor=x", 422, "cursor"),
        ("/ui/jobs?type=%ff", 400, "UTF-8"),
        ("/ui/jobs/absent", 404, "no job absent"),
        ("/ui/dead-letters?jobId=absent", 422, "no job absent"),
        ("/ui/dead-letters?done=replay&count=inf", 200, "Nothing was replayed"),
        ("/ui/absent", 404, "/ui/absent"),
        ("/ui/static/absent.css", 404, "absent.css"),
    ]:
        seen = await visitor.get(path)
        assert (seen.status, seen.headers["Content-Type"][:9]) == (status, "text/html"), path
        assert cause in seen.text
    task = {"kind": "task", "type": "report"}
    for form, cause in [
        ({}, "needs a target"),
        (task | {"payload": "{'a': 1}"}, "payload is not valid JSON"),
        (task | {"payload": '1, "paused": true'}, "payload is not valid JSON"),
        (task | {"labels": "a: 1\r\nb"}, "line 2 needs a colon"),
        (task | {"maxRetries": "many"}, "maxRetries"),
        (task | {"when": "cron"}, "Fill in cron"),
    ]:
        seen = await visitor.submit("/ui/new-job", **form, name="kept-name")
        assert seen.status == 422
        assert cause in seen.text
        assert 'value="kept-name"' in seen.html
    assert await tw.all("/v1/jobs") == []


async def test_every_field_of_the_form_counts_and_a_double_click_makes_one_job(tw, visitor):
    await tw.put("/v1/limits/slow", {"rate": 1})
    same = {"name": "hook", "target": "http://127.0.0.1/hook", "method": "PUT", "timeout": "5s"}
    same |= {"overlap": "skip", "catchUp": "all", "deadline": "2m", "limitName": "slow"}
    form = same | {"labels": "a: b:c\r\n\r\nd:e", "headers": "X-Key: 1", "maxRetries": "0"}
    form |= {"when": "runAt", "runAt": "2999-01-01T09:00", "timezone": "Asia/Tokyo", "paused": "on"}
    answers = await asyncio.gather(*(visitor.submit("/ui/new-job", **form) for _ in range(2)))
    assert [answer.status for answer in answers] == [303, 303]
    (job,) = await tw.all("/v1/jobs")
    wanted = same | {"labels": {"a": "b:c", "d": "e"}, "maxRetries": 0, "paused": True}
    wanted |= {"headers": {"X-Key": "********"}, "schedule": {"runAt": "2999-01-01T00:00:00Z"}}
    assert {name: job[name] for name in wanted} == wanted
    assert "slow 1 in 1s" in (await visitor.get("/ui/tasks")).text


async def test_a_hold_is_shown_and_its_task_is_not_called_unserved(tw, visitor):
    await tw.put("/v1/holds/absent", {})
    await says(visitor, await tw.create(**LATER | {"type": "absent"}), "absent is on hold")
    await tw.create(type="absent")
    for path in ("/ui/", "/ui/tasks"):
        text = (await visitor.get(path)).text
        assert "absent is on hold" in text
        assert "No worker offers" not in text
    assert "absent On hold" in text


async def test_keys_and_their_caps_are_shown_as_text(tw, visitor):
    await tw.put("/v1/limits/mail", {"perKey": {"concurrency": 2, "rate": 5}})
    form = {"kind": "task", "type": "t", "limitName": "mail", "limitKey": "<b>7", "priority": "-5"}
    page = await visitor.get((await visitor.submit("/ui/new-job", **form)).headers["Location"])
    assert "<dd>&lt;b&gt;7</dd>" in page.html
    assert "<dd>-5</dd>" in page.html
    assert "2 at once and 5 starts in 1s" in (await visitor.get("/ui/tasks")).text


async def test_the_form_lists_all_mistakes_and_takes_every_option(tw, visitor):
    form = {"kind": "task", "type": "t", "timeout": "soon", "maxRetries": "-1"}
    refused = (await visitor.submit("/ui/new-job", **form)).text
    assert "maxRetries must be" in refused
    assert "timeout must be" in refused
    page = (await visitor.get("/ui/new-job")).html
    assert all(f'name="{option.field}"' in page for option in OPTIONS)


@pytest.mark.parametrize("stored", ["[]", '{"cron": "@daily", "timezone": "Mars/Olympus"}'])
async def test_a_job_that_cannot_be_read_says_so_and_spoils_no_page(tw, visitor, stored):
    job = await tw.create(type="t", schedule={"cron": "@yearly"})
    await tw.sql("UPDATE jobs SET schedule = $1", stored)
    await says(visitor, job, "Part of this job cannot be read", "stored schedule")
    assert "Cannot be read" in (await visitor.get("/ui/jobs")).text


async def test_the_forms_preview_shows_a_schedules_warnings(visitor):
    seen = await visitor.get("/ui/new-job/preview?when=cron&cron=@daily&timezone=EST")
    assert "has no daylight saving time" in seen.text


async def test_a_body_is_shown_as_text_and_a_secret_is_not_shown(tw, visitor):
    hook = {"target": "http://127.0.0.1:9/", "body": "<b>1</b>", "paused": True}
    job = await tw.create(**hook, signingSecret="whsec_" + "A" * 32)
    seen = await visitor.get(f"/ui/jobs/{job['jobId']}")
    assert "Body <b>1</b>" in seen.text
    assert "its own secret" in seen.text
    assert "whsec_" not in seen.html


async def test_a_followers_page_leads_to_what_it_follows(tw, visitor):
    first = await tw.create(**LATER, name="export-1")
    job = await tw.create(type="merge", after={"jobs": ["export-1"]})
    await says(visitor, job, "Waiting for other jobs", "export-1 has not finished")
    seen = await visitor.get(f"/ui/jobs/{job['jobId']}")
    assert "Follows export-1 Scheduled" in seen.text
    assert f"/ui/jobs/{first['jobId']}" in seen.html
    await tw.delete("/v1/jobs/export-1")
    await says(visitor, job, "Skipped", "which was cancelled")
