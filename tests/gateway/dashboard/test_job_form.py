import asyncio
import re

from playwright.async_api import expect

from tests.gateway.dashboard.looking import DIGITS, press
from tickwheel.domain.jobs.options import OPTIONS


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


async def test_the_form_lists_all_mistakes_and_takes_every_option(tw, visitor):
    form = {"kind": "task", "type": "t", "timeout": "soon", "maxRetries": "-1"}
    refused = (await visitor.submit("/ui/new-job", **form)).text
    assert "maxRetries must be" in refused
    assert "timeout must be" in refused
    page = (await visitor.get("/ui/new-job")).html
    assert all(f'name="{option.field}"' in page for option in OPTIONS)


async def test_the_forms_preview_shows_a_schedules_warnings(visitor):
    seen = await visitor.get("/ui/new-job/preview?when=cron&cron=@daily&timezone=EST")
    assert "has no daylight saving time" in seen.text


async def test_the_form_previews_a_schedule_and_sends_the_payload_as_typed(tw, receiver, page):
    await page.goto(f"{tw.url}/ui/new-job")
    preview = page.locator("#preview")
    await page.get_by_label("Cron", exact=True).check()
    await page.get_by_label("Cron expression").fill("0 8 * * <b>")
    await expect(preview).to_contain_text(re.compile("<b>", re.IGNORECASE))
    await page.get_by_label("Cron expression").fill("0 8 * * 1-5")
    await expect(preview).to_contain_text("Monday to Friday")
    await expect(preview.locator("time")).to_contain_text(["08:00:00 JST"] * 5)

    payload = f'{{"id":  {DIGITS},\n "note": "<b>é"}}'
    await page.get_by_label("Now").check()
    await page.get_by_label("Target URL").fill(receiver.url)
    await page.get_by_label("Payload").fill(payload)
    await press(page, "Create the job")
    await expect(page.get_by_role("status")).to_have_text("The job was created.")
    assert (await receiver.received())[0].body == payload.encode()
