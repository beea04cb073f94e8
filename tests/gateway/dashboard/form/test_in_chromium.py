import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.form.filling import stored
from tests.gateway.dashboard.looking import DIGITS, MARKUP, check_layout, press, sign_in


@pytest.fixture(params=[True, False], ids=["scripts", "no scripts"])
async def either(request, page):
    """Signed in, once with scripts and once without."""
    context = await page.context.browser.new_context(
        java_script_enabled=request.param, storage_state=await page.context.storage_state()
    )
    return await context.new_page()


async def test_the_form_previews_a_schedule_and_sends_the_payload_as_typed(tw, receiver, page):
    await page.goto(f"{tw.url}/ui/new-job")
    preview = page.locator("#preview")
    await page.get_by_label("Cron", exact=True).check()
    await page.get_by_label("Cron expression").fill("0 8 * * <b>")
    await expect(preview).to_contain_text(re.compile("<b>", re.IGNORECASE))
    await page.get_by_label("Cron expression").fill("0 8 * * 1-5")
    await expect(preview).to_contain_text("Monday to Friday")
    await expect(preview.locator("time")).to_contain_text(["08:00:00 JST"] * 5)
    await expect(preview).to_contain_text("Sun 23:00:00 UTC")

    payload = f'{{"id":  {DIGITS},\n "note": "<b>é"}}'
    await page.get_by_label("Now").check()
    await page.get_by_label("Target URL").fill(receiver.url)
    await page.get_by_label("Payload").fill(payload)
    await press(page, "Create the job")
    await expect(page.get_by_role("status")).to_have_text("The job was created.")
    assert (await receiver.received())[0].body == payload.encode()


async def test_an_untouched_form_changes_nothing(tw, page):
    odd = {"labels": {"a": "x\r\ny", "b": MARKUP}, "backoff": {"factor": 1.0000001}}
    hook = {
        "target": "http://127.0.0.1/",
        "headers": {"A": "1"},
        "signingSecret": "whsec_" + "A" * 32,
    }
    await tw.put("/v1/limits/mail", {"rate": 1})
    jobs = await tw.create_many(
        [
            hook | odd | {"body": "\n a\r\nb\rc\0\x85 ", "schedule": {"delay": "1h"}},
            hook | {"body": "", "schedule": {"runAt": "2999-01-01T00:00:00.000001Z"}},
            {"type": "t", "limitName": "mail", "limitKey": " a\nb", "schedule": {"every": "90m"}},
        ]
    )
    await tw.sql(
        "UPDATE jobs SET payload = $1 WHERE task = 't'", b'{"a":\r\n %d, "b": 1.0e2}' % DIGITS
    )
    before = await stored(tw)
    await page.set_viewport_size({"width": 360, "height": 740})
    for job in jobs:
        await page.goto(f"{tw.url}/ui/jobs/{job['jobId']}/edit")
        await expect(page.locator("#preview")).to_contain_text("stays as it is")
        await check_layout(page)
        await page.get_by_role("button", name="Save the changes").click()
        await page.wait_for_url(re.compile(f"{job['jobId']}($|[?])"))
    assert await stored(tw) == before


async def test_enter_fires_nothing_and_the_summary_leads_to_the_field(tw, receiver, either):
    page, target = either, either.get_by_label("Target URL")
    await page.goto(f"{tw.url}/ui/new-job")
    await target.fill(receiver.url)
    await target.press("Enter")
    await expect(page.locator("#error")).to_be_focused()
    await page.get_by_role("link", name="Date and time").click()
    await expect(page.get_by_label("Date and time")).to_be_focused()

    await page.get_by_label("Now").check()
    await expect(page.get_by_label("Date and time")).to_be_hidden()
    for _ in range(2):
        async with page.expect_navigation():
            await target.press("Enter")
        await expect(page.locator("#error")).to_contain_text("would run at once")
    assert await tw.all("/v1/jobs") == []
    await page.get_by_role("button", name="let it run now").click()
    assert len(await receiver.received()) == 1


async def test_after_back_the_page_agrees_with_its_values(tw, page):
    await page.goto(f"{tw.url}/ui/new-job")
    await page.get_by_label("Cron", exact=True).check()
    await page.get_by_label("Cron expression").fill("0 8 * * 1-5")
    await page.get_by_label("Time zone").fill("Europe/Berlin")
    await page.get_by_text("Labels, retries and more").click()
    await page.get_by_label("Priority").fill("7")
    await page.goto(f"{tw.url}/ui/jobs")
    await page.go_back()
    await expect(page.locator("#preview")).to_contain_text("Monday to Friday (Europe/Berlin)")
    await expect(page.get_by_label("Cron expression")).to_be_visible()
    await expect(page.get_by_label("Priority")).to_be_visible()


async def test_values_that_come_back_overwrite_no_newer_edit(tw, either):
    page, job = either, await tw.create(type="t", name="a", priority=1, schedule={"every": "1h"})
    await page.goto(f"{tw.url}/ui/jobs/a/edit")
    await page.get_by_label("Priority").fill("2")
    await page.goto(f"{tw.url}/ui/jobs")
    await tw.patch("/v1/jobs/a", {"priority": 3, "overlap": "skip"})
    await page.go_back()
    async with page.expect_navigation():
        await page.get_by_role("button", name="Save the changes").click()
    now = await tw.job(job)
    assert (now["priority"], now["overlap"]) == (3, "skip")


async def test_the_preview_is_never_an_old_one_and_says_why_there_is_none(tw, page):
    held = asyncio.Queue()
    await page.route("**/preview?*every=1h*", held.put)
    await page.goto(f"{tw.url}/ui/new-job?when=every")
    preview, interval = page.locator("#preview"), page.get_by_label("Interval")
    await interval.fill("1h")
    slow = await held.get()
    await interval.fill("2h")
    await expect(preview).to_contain_text("Every 2 hours")
    await slow.fulfill(body="<p>Every hour</p>")
    await expect(preview).to_contain_text("Every 2 hours")

    await page.context.set_offline(True)
    await interval.fill("3h")
    await expect(preview).to_contain_text("The server does not answer")
    await page.context.set_offline(False)
    await expect(preview).to_contain_text("Every 3 hours")
    await page.context.clear_cookies()
    await expect(preview).to_contain_text("Your sign-in has ended")
    assert all("Failed to load resource" in error for error in page.errors)
    page.errors.clear()


async def test_an_edit_comes_back_after_a_sign_in_and_overwrites_nothing(tw, either):
    page, job = either, await tw.create(type="t", name="a", schedule={"every": "1h"})
    await page.goto(f"{tw.url}/ui/jobs/a/edit")
    await page.get_by_label("Interval").fill("2h")
    await tw.sql("DELETE FROM sign_ins")
    await page.get_by_role("button", name="Save the changes").click()
    await tw.patch("/v1/jobs/a", {"payload": 7})
    await sign_in(page, tw.key)
    await expect(page.locator("#handed-back")).to_be_visible()
    await expect(page.locator("#preview")).not_to_contain_text("Every hour")
    await expect(page.locator("details[open]")).to_have_count(0)

    await page.get_by_role("button", name="Save the changes").click()
    await expect(page.locator("#differences")).to_contain_text("Payload")
    await page.get_by_role("button", name="Save the changes").click()
    await expect(page.locator("#notices")).to_contain_text("Changed: Schedule.")
    now = await tw.job(job)
    assert (now["payload"], now["schedule"]) == (7, {"every": "2h"})
