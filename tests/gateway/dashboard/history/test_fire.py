import asyncio
import re
import uuid

from aiohttp import web
from playwright.async_api import expect

from tests.gateway.dashboard.history.staging import (
    YEARLY,
    act,
    add_runs,
    link,
    notice,
    notice_says,
    page_says,
    path_of,
)
from tests.gateway.dashboard.looking import LATER, MARKUP, check_layout, press, sign_in, tab_to
from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.tasks import Task, runs_reach, time_of
from tickwheel.domain.ids import fire_id_of
from tickwheel.store.fires.claim import claim


async def trigger(tw, job):
    return path_of(job, (await tw.post(f"/v1/jobs/{job['jobId']}/trigger"))["fireId"])


async def only_fire(tw, job):
    ((at,),) = await tw.sql("SELECT scheduled_for FROM fires WHERE job_id = $1", job["jobId"])
    return path_of(job, fire_id_of(job["jobId"], at))


async def test_a_dead_letter_shows_each_attempt_and_can_be_replayed(tw, receiver, visitor):
    body = "the ledger is locked " * 100 + "until Monday"
    receiver.respond = lambda _: web.Response(status=503, text=body)
    job = await tw.create(target=receiver.url, maxRetries=2, backoff={"initial": "10ms"})
    fire_id = (await tw.finished(job))["lastRun"]["fireId"]
    seen = await visitor.get(path_of(job, fire_id))
    assert re.findall(r"(\d)\. Failed", seen.text) == ["3", "2", "1"]
    assert seen.text.count(body) == 3
    assert "Failed for good" in seen.text
    assert f'name="fireId" value="{fire_id}"' in seen.html

    receiver.respond = lambda _: 200
    await act(visitor, "/ui/dead-letters", fireId=fire_id)
    seen = await page_says(visitor, path_of(job, fire_id), "1. Succeeded")
    assert seen.html.count('class="attempt"') == 4
    assert 'name="fireId"' not in seen.html


async def test_an_abort_stops_one_fire_and_the_job_goes_on(tw, visitor):
    await tw.executor({"t": (task := Task(held=True))})
    job = await tw.create(type="t", schedule=YEARLY)
    await tw.sql("UPDATE jobs SET updated_at = updated_at - interval '1h'")
    aborted, other = await trigger(tw, job), await trigger(tw, job)
    await task.started(2)

    address = await act(visitor, aborted)

    assert not (await tw.job(job))["overdue"]
    await notice_says(visitor, address, "aborted, and has stopped. The job goes on.")
    assert "Attempt 1 is running" in (await visitor.get(other)).text
    task.release()
    assert [run["status"] for run in await runs_reach(tw, job, 2)] == ["CANCELLED", "SUCCEEDED"]
    assert (await tw.until(job, status="SCHEDULED"))["nextRunAt"] == job["nextRunAt"]
    assert await tw.all("/v1/dead-letters") == []
    text = (await visitor.get(path_of(job))).text
    assert ("A fire was aborted by" in text, "job was cancelled" in text) == (True, False)


async def test_an_abort_says_so_if_the_attempt_ended_by_itself(tw, visitor):
    await tw.executor({"t": (task := Task(FAILURE, held=True)), "quick": Task()}, lease=600)
    job = await tw.create(type="t", schedule=YEARLY)
    path = await trigger(tw, job)
    await task.started()
    address = await act(visitor, path)
    assert "was told to stop, and has not stopped yet" in await notice(visitor, address)
    assert "had already been told" in await notice(visitor, await act(visitor, path))
    task.release()
    await notice_says(visitor, address, "The abort came too late: attempt 1 failed by itself.")
    assert await tw.sql("SELECT FROM fires WHERE attempts > 0") == []

    over = await tw.finished(await tw.create(type="quick"))
    said = await notice(visitor, await act(visitor, path_of(over, over["lastRun"]["fireId"])))
    assert said == "Nothing was aborted. The fire had already ended: it succeeded."
    assert (await tw.job(over))["status"] == "SUCCEEDED"


async def test_a_retry_is_given_up_and_the_next_fire_gets_its_turn(tw, visitor):
    outcomes = [FAILURE, SUCCESS]
    await tw.executor({"t": Task(lambda _: outcomes.pop(0))})
    job = await tw.create(type="t", schedule=YEARLY, overlap="queue", backoff={"initial": "1h"})
    first = await trigger(tw, job)
    await page_says(visitor, first, "Waiting to retry")
    second = await trigger(tw, job)
    assert "Waiting for the previous run" in (await visitor.get(second)).text

    said = await notice(visitor, await act(visitor, first))

    assert said == "The fire was given up, and will not run. The job goes on."
    await page_says(visitor, second, "1. Succeeded")


async def test_a_claimed_fire_is_given_up_before_it_starts(tw, stranger):
    await tw.stop_nodes()
    await tw.start_node(roles="gateway")
    visitor, job = await stranger().sign_in(tw.key), await tw.create(type="t", schedule=YEARLY)
    path, lane = await trigger(tw, job), "acme t  "
    async with tw.db.transaction() as session:
        assert await claim(session, {lane: 1}, {lane: time_of(job["createdAt"])})
    assert "was given up" in await notice(visitor, await act(visitor, path))
    assert [run["status"] for run in await tw.runs(job)] == ["CANCELLED"]

    refused = await visitor.submit(await only_fire(tw, job))
    assert (refused.status, "next occurrence" in refused.text) == (409, True)


async def test_a_one_off_is_cancelled_with_its_only_fire(tw, visitor):
    await tw.executor({"t": Task(held=True)})
    running = await tw.until(await tw.create(type="t"), status="RUNNING")
    for job in (running, await tw.create(**LATER), await tw.create(type="absent")):
        path = await only_fire(tw, job)
        assert "the job is cancelled with it" in (await visitor.get(path)).text
        await notice_says(visitor, await act(visitor, path), "The job is cancelled.")
        assert (await tw.job(job))["status"] == "CANCELLED"


async def test_only_a_writer_of_its_tenant_gets_at_a_fire(tw, visitor, stranger):
    job = await tw.create(type="absent")
    path = await only_fire(tw, job)
    other = await stranger().sign_in((await tw.tenant("other")).key)
    reader = await stranger().sign_in((await tw.tenant("acme", read_only=True)).key)
    assert [(await other.get(path)).status, (await other.submit(path)).status] == [404, 404]
    seen = await reader.get(path)
    assert ("Waiting for a worker" in seen.text, "Give up" in seen.text) == (True, False)
    assert (await reader.submit(path)).status == 403
    for wrong in (uuid.uuid4(), "nonsense"):
        assert (await visitor.get(path_of(job, wrong))).status == 404
    assert (await visitor.get(path, at="soon")).status == 422
    assert (await tw.job(job))["status"] == "SCHEDULED"


async def test_an_old_fire_is_found_step_by_step(tw, visitor, small_steps):
    await tw.executor({"t": Task()})
    job = await tw.create(type="t", schedule=YEARLY)
    path = await trigger(tw, job)
    await runs_reach(tw, job, 1)
    await add_runs(tw, job, 250)
    for _ in range(2):
        seen = await visitor.get(path)
        assert "has not been found yet" in seen.text
        path = link(seen, "Look further")
    seen = await visitor.get(path)
    assert ("1. Succeeded" in seen.text, link(seen, "Look further")) == (True, None)


async def test_many_attempts_are_paged_and_the_latest_is_always_shown(tw, visitor):
    await tw.executor({"t": Task(FAILURE)})
    job = await tw.create(type="t", maxRetries=39, backoff={"initial": "1ms", "factor": 1})
    path, numbers = path_of(job, (await tw.finished(job))["lastRun"]["fireId"]), set()
    while path:
        seen = await visitor.get(path)
        assert "40. Failed" in seen.text
        numbers |= set(map(int, re.findall(r"(\d+)\. Failed", seen.text)))
        path = link(seen, "Look further")
    assert numbers == set(range(1, 41))


async def test_a_running_fire_is_followed_and_aborted_by_keyboard_on_a_phone(tw, page):
    attempts = []

    async def work(attempt):
        attempts.append(attempt)
        await asyncio.Event().wait()

    await tw.executor({"t": work})
    await page.set_viewport_size({"width": 360, "height": 740})
    job = await tw.create(type="t", name="n" * 200, schedule=YEARLY)
    await page.goto(tw.url + path_of(job))
    await press(page, "Trigger now")
    await check_layout(page)
    await press(page, "See the fire")
    (attempt,) = await eventually(lambda: attempts)
    attempt.open_notes().set_progress(0.4, "shard 20")
    attempt.open_notes().add_log(MARKUP + "x" * 300)
    await expect(page.locator("#attempts")).to_contain_text("40% shard 20")
    await expect(page.locator(".log")).to_contain_text(MARKUP)
    await check_layout(page)

    await tab_to(page, "Abort…")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    await press(page, "Abort the fire")
    await expect(page.locator("#notices")).to_contain_text("aborted, and has stopped")
    await page.goto(f"{tw.url}/ui/runs")
    await check_layout(page)


async def test_dialogs_open_without_scripts(tw, visitor):
    job = await tw.create(type="absent")
    for path, words in ((path_of(job), "Cancel…"), (await only_fire(tw, job), "Give up…")):
        seen = await visitor.get(path)
        assert not re.search("<dialog[^>]* open", seen.html)
        assert re.search("<dialog[^>]* open", (await visitor.get(link(seen, words))).html)


async def test_the_question_of_an_abort_comes_back_after_a_sign_in(tw, page):
    await page.goto(tw.url + await trigger(tw, await tw.create(type="t", schedule=YEARLY)))
    await page.get_by_role("button", name="Give up…").click()
    await tw.sql("DELETE FROM sign_ins")
    await page.get_by_role("button", name="Abort the fire").click()
    await sign_in(page, tw.key)
    await expect(page.locator("dialog:modal")).to_contain_text("Abort this fire?")
    await page.get_by_role("button", name="Abort the fire").click()
    await expect(page.locator("#notices")).to_contain_text("The fire was given up")
