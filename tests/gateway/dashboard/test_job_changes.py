"""Pausing, resuming and cancelling the jobs that were chosen, or all that match."""

import asyncio
import html
import re
from collections import Counter

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.looking import LATER, check_layout, press, sign_in
from tests.support.pages import take_small_steps
from tests.support.tasks import Task
from tickwheel.domain.problems import Unavailable
from tickwheel.gateway.dashboard.pages import job_changes
from tickwheel.gateway.service.bulk import by_filter
from tickwheel.store.jobs import selection

PATH = "/ui/change-jobs"


@pytest.fixture
def small_steps(monkeypatch):
    """A request takes one step of four jobs, and ten jobs are too many to name."""
    take_small_steps(monkeypatch)
    for module, name, value in (
        (job_changes, "FIRST_SECONDS", 0),
        (job_changes, "LATER_SECONDS", 0),
        (by_filter, "COUNTED", 4),
        (by_filter, "MAX_BATCH", 9),
        (selection, "STEP", 4),
    ):
        monkeypatch.setattr(module, name, value)


async def statuses(tw, **filters):
    return Counter(job["status"] for job in await tw.all("/v1/jobs", **filters))


async def send(visitor, seen, **more):
    """Submits the page's form, and follows where that leads."""
    form = seen.html.partition('id="steps"')[2]
    fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)
    data = [(name, html.unescape(value)) for name, value in fields] + list(more.items())
    return await followed(visitor, await visitor.request("POST", PATH, data=data))


async def followed(visitor, seen):
    return await visitor.get(seen.headers["Location"]) if seen.status == 303 else seen


async def carried_on(visitor, seen):
    while "data-goes-on" in seen.html:
        seen = await send(visitor, seen)
    return seen


async def choose(visitor, verb, jobs):
    data = [("token", visitor.token), ("verb", verb), *(("jobId", job["jobId"]) for job in jobs)]
    return await followed(visitor, await visitor.request("POST", "/ui/jobs", data=data))


async def test_the_notice_tells_what_became_of_each_chosen_job(tw, visitor):
    await tw.executor({"quick": Task()})
    jobs = await tw.create_many([LATER, LATER, LATER | {"paused": True}, {"type": "quick"}])
    await tw.finished(jobs[3])
    foreign = await (rival := await tw.tenant("rival")).create(**LATER)

    seen = await choose(visitor, "pause", [*jobs, foreign])
    said = "Paused 2 jobs. 1 was paused already. 1 had finished already. 1 could not be found."
    assert said in seen.text
    assert await statuses(rival) == {"SCHEDULED": 1}

    await tw.sql("UPDATE jobs SET schedule = '[]' WHERE id = $1", jobs[0]["jobId"])
    assert (
        "Resumed 1 job. 1 could not be resumed" in (await choose(visitor, "resume", jobs[:2])).text
    )
    assert (
        "No job was resumed. 1 was not paused." in (await choose(visitor, "resume", [jobs[1]])).text
    )
    assert "no job was chosen" in (await choose(visitor, "cancel", [])).text
    assert await statuses(tw) == {"PAUSED": 2, "SCHEDULED": 1, "SUCCEEDED": 1}


async def test_a_cancel_is_confirmed_and_tells_what_ran_meanwhile(tw, visitor):
    jobs = await tw.create_many([LATER, {"type": "quick"}, {"type": "slow"}])
    asked = await choose(visitor, "cancel", jobs)
    assert "Cancel 3 jobs?" in asked.text
    await tw.executor({"quick": Task(), "slow": (slow := Task(held=True))})
    await slow.started()
    await tw.finished(jobs[1])

    seen = await send(visitor, asked)

    assert "Cancelled 2 jobs. 1 had finished already. 1 had an attempt running" in seen.text
    assert await statuses(tw) == {"CANCELLED": 2, "SUCCEEDED": 1}


@pytest.mark.parametrize("count", [7, 15], ids=["few", "many"])
async def test_all_that_match_leaves_out_later_and_other_jobs(tw, visitor, small_steps, count):
    await tw.create_many([LATER] * count + [LATER | {"paused": True}, LATER | {"type": "other"}])
    counting = await visitor.get(PATH, verb="pause", type="report")
    assert "Counting" in counting.text
    asked = await carried_on(visitor, counting)
    for words in (f"Pause {count} jobs?", "has the task report", "1 is paused already"):
        assert words in asked.text
    await tw.create(**LATER)

    begun = await send(visitor, asked)
    assert re.search(f"Paused [34] of {count} jobs", begun.text)
    seen = await carried_on(visitor, begun)

    assert f"Paused {count} jobs. 1 was paused already." in seen.text
    assert await statuses(tw) == {"PAUSED": count + 1, "SCHEDULED": 2}


@pytest.mark.parametrize("count", [7, 15], ids=["few", "many"])
async def test_no_more_change_than_were_confirmed(tw, visitor, small_steps, count):
    others = await tw.create_many([LATER] * 3)
    await tw.create_many([LATER | {"paused": True}] * count)
    asked = await carried_on(visitor, await visitor.get(PATH, verb="cancel", status="PAUSED"))
    await choose(visitor, "pause", others)

    seen = await carried_on(visitor, await send(visitor, asked))

    assert f"Cancelled {count} jobs." in seen.text
    assert ("more have come to match" in seen.text) == (count == 15)
    assert await statuses(tw) == {"CANCELLED": count, "PAUSED": 3}


async def test_a_change_goes_on_after_an_outage_and_can_be_stopped(
    tw, visitor, small_steps, monkeypatch
):
    async def away(*_):
        raise Unavailable("Postgres is away")

    await tw.create_many([LATER] * 15)
    asked = await carried_on(visitor, await visitor.get(PATH, verb="pause"))
    assert "No filter is set" in asked.text
    begun = await send(visitor, asked)
    with monkeypatch.context() as outage:
        outage.setattr(by_filter, "lock_jobs", away)
        halted = await send(visitor, begun)
    assert (halted.status, "data-goes-on" in halted.html) == (503, False)
    assert "Paused 4 of 15 jobs" in halted.text
    assert "Postgres is away" in halted.text

    seen = await send(visitor, await send(visitor, halted), stop="true")

    assert "Paused 8 jobs. You stopped it with 7 to go." in seen.text
    assert await statuses(tw) == {"PAUSED": 8, "SCHEDULED": 7}


async def test_a_bad_or_forbidden_request_changes_nothing(tw, visitor, stranger):
    job = await tw.create(**LATER)
    whole = {"verb": "cancel", "until": "2999-01-01T00:00Z", "confirmed": "9", "matched": "9"}
    for wrong, cause in (
        ({"verb": "erase"}, "verb"),
        ({"until": ""}, "begin again"),
        ({"confirmed": "-1"}, "confirmed"),
        ({"only": "x"}, "jobId"),
        ({"label": "nocolon"}, "label"),
        ({"reached": "x"}, "cursor"),
    ):
        seen = await visitor.submit(PATH, **whole | wrong)
        assert (seen.status, cause in seen.text) == (422, True), wrong
    reader = await stranger().sign_in((await tw.tenant("acme", read_only=True)).key)
    assert "data-choice" not in (await reader.get("/ui/jobs")).html
    assert (await reader.get(PATH, verb="pause")).status == 403
    assert (await reader.submit(PATH, **whole)).status == 403
    assert (await choose(reader, "pause", [job])).status == 403
    assert await statuses(tw) == {"SCHEDULED": 1}


async def test_a_choice_on_a_phone_outlasts_refreshes(tw, page):
    await tw.create_many([LATER | {"name": f"old-{n}"} for n in range(3)])
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(f"{tw.url}/ui/jobs")
    await page.get_by_label("Choose all on this page").check()
    await page.get_by_label("Choose old-1").press("Enter")
    await page.get_by_label("Choose old-1").press("Space")
    await check_layout(page)

    await tw.create_many([LATER] * 49)

    await expect(page.locator("#chosen")).to_have_text("2 chosen, 1 of them no longer on this page")
    await expect(page.get_by_label("Choose old-2")).to_be_checked()
    await page.get_by_label("Choose all on this page").focus()
    await press(page, "Pause")
    await expect(page.locator("#notices")).to_have_text("Paused 2 jobs.")
    assert [job["name"] for job in await tw.all("/v1/jobs", status="PAUSED")] == ["old-2", "old-0"]


async def test_the_steps_go_on_by_themselves_until_stopped(tw, page, small_steps, monkeypatch):
    await tw.create_many([LATER] * 30)
    await page.goto(f"{tw.url}/ui/jobs?type=report")
    await page.get_by_role("link", name="Pause all").click()
    await page.get_by_role("button", name="Pause 30 jobs").click()
    await expect(page.locator("#notices")).to_have_text("Paused 30 jobs.")

    steps, lock_jobs = asyncio.Semaphore(2), by_filter.lock_jobs

    async def rationed(*arguments):
        await steps.acquire()
        return await lock_jobs(*arguments)

    monkeypatch.setattr(by_filter, "lock_jobs", rationed)
    await page.get_by_role("link", name="Cancel all").click()
    await page.get_by_role("button", name="Cancel 30 jobs").click()
    await expect(page.get_by_role("heading")).to_have_text("Cancelled 8 of 30 jobs")
    await page.get_by_role("button", name="Stop").click()
    steps.release()
    await expect(page.locator("#notices")).to_contain_text("Cancelled 12 jobs. You stopped it")
    assert await statuses(tw) == {"CANCELLED": 12, "PAUSED": 18}


async def signed_in_again(tw, visitor, seen):
    """Submits the page's form when its sign-in has ended."""
    await tw.sql("DELETE FROM sign_ins")
    unsent = re.search('name="unsent" value="([^"]+)"', (await send(visitor, seen)).html)[1]
    return await visitor.post("/ui/sign-in/again", key=tw.key, unsent=unsent)


@pytest.mark.parametrize("count", [7, 15], ids=["few", "many"])
async def test_a_new_sign_in_neither_widens_nor_runs_a_change(tw, visitor, small_steps, count):
    others = await tw.create_many([LATER] * 3)
    await tw.create_many([LATER | {"paused": True}] * count)
    counting = await visitor.get(PATH, verb="cancel", status="PAUSED")
    counting = await signed_in_again(tw, visitor, counting)
    assert ("Counting" in counting.text, "data-goes-on" in counting.html) == (True, False)
    asked = await carried_on(visitor, await send(visitor, counting))
    await tw.create(**LATER, paused=True)
    await tw.post(f"/v1/jobs/{others[0]['jobId']}/pause")

    asked = await signed_in_again(tw, visitor, asked)
    assert f"Cancel {count} jobs?" in asked.text
    assert (await statuses(tw))["CANCELLED"] == 0
    halted = await signed_in_again(tw, visitor, await send(visitor, asked, abort="true"))
    assert f"Cancelled 4 of {count} jobs" in halted.text
    assert ('name="abort"' in halted.html, "data-goes-on" in halted.html) == (True, False)

    seen = await carried_on(visitor, await send(visitor, halted))
    assert f"Cancelled {count} jobs." in seen.text
    assert await statuses(tw) == {"CANCELLED": count, "PAUSED": 2, "SCHEDULED": 2}


async def test_a_choice_outlasts_a_new_sign_in_and_a_double_click(tw, page):
    await tw.create_many([LATER | {"name": f"old-{n}"} for n in range(3)])
    await page.goto(f"{tw.url}/ui/jobs")
    await page.get_by_role("button", name="Live").click()
    for name in ("old-0", "old-2"):
        await page.get_by_label(f"Choose {name}").check()
    await tw.create_many([LATER] * 49)
    await tw.sql("DELETE FROM sign_ins")
    await page.locator("#pause-chosen").click()
    await sign_in(page, tw.key)
    await expect(page.locator("#chosen")).to_have_text("2 chosen, 1 of them no longer on this page")
    assert (await statuses(tw))["PAUSED"] == 0

    second_click = """(button) => button.dispatchEvent(
        new MouseEvent("click", { detail: 2, bubbles: true, cancelable: true }))"""
    assert not await page.locator("#pause-chosen").evaluate(second_click)
    await page.locator("#pause-chosen").click()

    await expect(page.locator("#notices")).to_have_text("Paused 2 jobs.")


async def test_a_change_leads_back_to_the_page_of_its_jobs(tw, page):
    await tw.create(**LATER, name="oldest")
    await tw.create_many([LATER] * 50)
    await page.goto(f"{tw.url}/ui/jobs")
    await page.get_by_role("link", name="Next page").click()
    await page.get_by_label("Choose oldest").check()
    await page.locator("#cancel-chosen").click()
    await page.get_by_role("link", name="Back").click()
    await expect(page.get_by_label("Choose oldest")).to_be_checked()
    await page.locator("#cancel-chosen").click()
    await page.get_by_role("button", name="Cancel 1 job").click()
    await expect(page.locator("#notices")).to_have_text("Cancelled 1 job.")
    await expect(page.get_by_role("rowheader")).to_have_text(["oldest"])
