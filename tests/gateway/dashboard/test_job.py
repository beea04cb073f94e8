import asyncio
import html
import re

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.looking import LATER, press, says, tab_to
from tests.support.installation import FAILURE, SUCCESS
from tests.support.tasks import time_of
from tickwheel.domain.ids import BUCKETS
from tickwheel.domain.problems import Invalid
from tickwheel.store.fires.settle import settle_early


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
    times = re.findall(r'<li><span[^>]*><time datetime="([^"]+)"[^>]*>[^<]+ JST', seen.html)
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


async def test_a_key_is_shown_as_text_beside_a_link_to_its_limit(tw, visitor):
    await tw.put("/v1/limits/mail", {"perKey": {"concurrency": 2, "rate": 5}})
    form = {"kind": "task", "type": "t", "limitName": "mail", "limitKey": "<b>7", "priority": "-5"}
    form |= {"when": "now"}
    page = await visitor.get((await visitor.submit("/ui/new-job", **form)).headers["Location"])
    assert "<dd>&lt;b&gt;7</dd>" in page.html
    assert "<dd>-5</dd>" in page.html
    assert 'href="/ui/limits?name=mail"' in page.html


@pytest.mark.parametrize("stored", ["[]", '{"cron": "@daily", "timezone": "Mars/Olympus"}'])
async def test_a_job_that_cannot_be_read_says_so_and_spoils_no_page(tw, visitor, stored):
    job = await tw.create(type="t", schedule={"cron": "@yearly"})
    await tw.sql("UPDATE jobs SET schedule = $1", stored)
    await says(visitor, job, "Part of this job cannot be read", "stored schedule")
    assert "Cannot be read" in (await visitor.get("/ui/jobs")).text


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
    assert "export-1 report awaited Scheduled" in seen.text
    assert f"/ui/jobs/{first['jobId']}" in seen.html
    await tw.delete("/v1/jobs/export-1")
    await says(visitor, job, "Skipped", "which was cancelled")


async def test_a_job_is_found_and_steered_by_keyboard(tw, receiver, page):
    job = await tw.create(name="nightly", target=receiver.url, schedule={"cron": "0 2 1 1 *"})
    await page.keyboard.type("/night")
    async with page.expect_navigation():
        await page.keyboard.press("Enter")
    await press(page, "nightly")
    await press(page, "Trigger now")
    await expect(page.locator(".attempt .succeeded").first).to_be_visible()

    # A refresh that brings a new fire leaves alone what is open and what has the focus.
    await page.locator(".attempt summary").focus()
    await page.keyboard.press("Enter")
    await tw.post("/v1/jobs/nightly/trigger")
    await expect(page.locator(".fire")).to_have_count(2)
    await expect(page.locator(".attempt[open]")).to_have_count(1)
    await expect(page.locator(".fire:last-of-type .attempt[open] summary")).to_be_focused()

    await press(page, "Pause")
    assert (await tw.job(job))["status"] == "PAUSED"
    await press(page, "Resume")
    await tab_to(page, "Cancel…")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    assert (await tw.job(job))["status"] == "SCHEDULED"
    await page.keyboard.press("Enter")
    await press(page, "Cancel the job")
    assert (await tw.job(job))["status"] == "CANCELLED"
