import html
import re

from playwright.async_api import expect

from tests.gateway.dashboard.looking import LATER, MARKUP, refreshed, sign_in
from tests.support.installation import eventually
from tickwheel.domain.wire import Outcome

LIMIT = {"name": "crm", "concurrency": "4", "perKey.per": MARKUP}


def hidden(seen, name):
    return html.unescape(re.search(f'name="{name}" value="([^"]*)"', seen.html)[1])


async def end_sign_ins(tw):
    await tw.sql("DELETE FROM sign_ins")


async def test_a_replay_keeps_its_filter_and_does_not_run_by_itself(tw, page):
    async def fail(attempt):
        return Outcome("FAILED", error="no", error_code="broken", retry=False)

    await tw.executor({"mail": fail, "report": fail})
    await tw.create_many([{"type": "mail"}] * 10 + [{"type": "report"}] * 22)

    async def have_failed(count):
        return len(await tw.all("/v1/dead-letters")) == count

    await eventually(lambda: have_failed(32))
    await page.goto(f"{tw.url}/ui/dead-letters/replay?type=mail")
    await tw.create(type="mail")
    await eventually(lambda: have_failed(33))
    await end_sign_ins(tw)
    await page.locator("main form button.primary").click()
    await sign_in(page, tw.key)

    await expect(page.locator("#handed-back")).to_contain_text("Nothing was done yet")
    await expect(page.locator("h1")).to_contain_text("Replay 10 dead letters")
    await expect(page).to_have_url(f"{tw.url}/ui/dead-letters/replay?type=mail")
    assert len(await tw.all("/v1/runs")) == 33

    await page.goto(f"{tw.url}/ui/dead-letters?type=report")
    boxes = page.locator("[data-choice]")
    await boxes.nth(3).check()
    chosen = await boxes.nth(3).get_attribute("value")
    await end_sign_ins(tw)
    await page.get_by_role("button", name="Replay chosen").click()
    await sign_in(page, tw.key)
    await expect(page.locator("#handed-back")).to_be_visible()
    await refreshed(page)
    await expect(page.locator("[data-choice]:checked")).to_have_attribute("value", chosen)
    await expect(boxes).to_have_count(22)


async def test_a_filled_form_and_an_open_dialog_come_back(tw, page):
    await page.goto(f"{tw.url}/ui/new-job")
    await page.get_by_label("Target URL").fill("http://127.0.0.1:9/hook")
    await page.locator("[name=payload]").fill('\n{"a": "</textarea>é"}')
    await page.locator("[name=when][value=delay]").check()
    await page.locator("[name=delay]").fill("3h")
    await end_sign_ins(tw)
    await page.get_by_role("button", name="Create the job").click()
    await sign_in(page, "tw_wrong")
    await expect(page.locator("#error")).to_contain_text("unknown or revoked")
    assert "403" in page.errors.pop()
    await sign_in(page, tw.key)

    await expect(page.locator("[name=payload]")).to_have_value('\n{"a": "</textarea>é"}')
    await expect(page.locator("[name=delay]")).to_be_visible()
    assert await tw.all("/v1/jobs") == []
    await page.get_by_role("button", name="Create the job").click()
    await page.get_by_role("button", name="Cancel…").click()
    (job,) = await tw.all("/v1/jobs")
    assert (job["payload"], job["status"]) == ({"a": "</textarea>é"}, "SCHEDULED")

    await page.locator("dialog [name=abort]").check()
    await end_sign_ins(tw)
    await expect(page.locator("#stale")).to_contain_text("Your sign-in has ended")
    await page.get_by_role("button", name="Cancel the job").click()
    await sign_in(page, tw.key)
    await expect(page.locator("dialog:modal [name=abort]")).to_be_checked()
    assert (await tw.job(job))["status"] == "SCHEDULED"


async def test_a_refresh_leaves_what_was_typed_and_offers_to_sign_in_there(tw, page):
    await page.goto(f"{tw.url}/ui/holds")
    await page.get_by_label("Task", exact=True).fill("mail")
    await end_sign_ins(tw)
    await page.get_by_role("button", name="Sign in again").click()
    await sign_in(page, (await tw.tenant("rival")).key)
    await expect(page.locator("#stale")).to_contain_text("you are now signed in to rival")

    await end_sign_ins(tw)
    await page.get_by_role("button", name="Sign in again").click()
    await sign_in(page, tw.key)
    await expect(page.locator("#stale")).to_be_hidden()
    await page.get_by_role("button", name="Hold this task").click()
    await expect(page.locator("#on-hold")).to_contain_text("mail")


async def test_a_form_is_only_handed_to_a_writer_of_its_own_tenant(tw, visitor):
    rival, reader = await tw.tenant("rival"), await tw.tenant("acme", read_only=True)
    await end_sign_ins(tw)
    asked = await visitor.submit("/ui/limits/new", **LIMIT)
    for key, cause in [
        ("", "not signed in"),
        (rival.key, "another tenant"),
        (reader.key, "read-only"),
    ]:
        asked = await visitor.post("/ui/sign-in/again", key=key, unsent=hidden(asked, "unsent"))
        assert cause in asked.text
        assert "crm" not in asked.html

    back = await visitor.post("/ui/sign-in/again", key=tw.key, unsent=hidden(asked, "unsent"))
    assert {name: hidden(back, name) for name in LIMIT} == LIMIT
    assert await tw.all("/v1/limits") == await rival.all("/v1/limits") == []


async def test_a_form_of_an_earlier_sign_in_comes_back_at_once(tw, visitor):
    await visitor.post("/ui/sign-in", key=tw.key)
    back = await visitor.submit("/ui/limits/new", **LIMIT)
    assert (back.status, hidden(back, "concurrency")) == (403, "4")
    assert hidden(back, "token") != visitor.token

    await visitor.post("/ui/sign-in", key=(await tw.tenant("rival")).key)
    assert "another tenant" in (await visitor.submit("/ui/holds", task="mail")).text
    assert await tw.sql("SELECT FROM holds UNION ALL SELECT FROM limits") == []


async def test_an_edit_that_comes_back_still_knows_what_it_was_an_edit_of(tw, visitor):
    await tw.put("/v1/limits/crm", {"rate": 1})
    seen = hidden(await visitor.get("/ui/limits", name="crm"), "seen")
    await tw.put("/v1/limits/crm", {"rate": 2})
    await visitor.post("/ui/sign-in", key=tw.key)
    back = await visitor.submit("/ui/limits", name="crm", seen=seen, rate="3")
    assert (hidden(back, "seen"), hidden(back, "rate")) == (seen, "3")


async def test_a_large_form_whose_page_has_gone_is_shown_by_itself(tw, visitor):
    await end_sign_ins(tw)
    asked = await visitor.submit("/ui/jobs/absent", action="pause", note="x" * 900_000)
    back = await visitor.post("/ui/sign-in/again", key=tw.key, unsent=hidden(asked, "unsent"))
    assert "Send this form again?" in back.text
    assert (hidden(back, "action"), len(hidden(back, "note"))) == ("pause", 900_000)
    assert (await visitor.post("/ui/sign-in/again", key=tw.key, unsent="é")).status == 400


async def test_no_other_site_can_have_a_form_kept(tw, visitor, stranger):
    job = await tw.create(**LATER)
    form = {"token": f"x_{b'acme'.hex()}", "action": "cancel", "key": tw.key}
    for who in (visitor, stranger()):
        for path in (f"/ui/jobs/{job['jobId']}", "/ui/sign-in/again"):
            refused = await who.post(path, {"Sec-Fetch-Site": "cross-site"}, **form)
            assert (refused.status, "another site" in refused.text) == (403, True)
    assert (await tw.job(job))["status"] == "SCHEDULED"


async def test_an_address_keeps_all_of_its_query_and_its_fragment(tw, tab):
    for wanted in ("/ui/?window=1h", "/ui/jobs?label=a%3Ab+c&label=d%3A%26%23%C3%A9#main"):
        await tab.context.clear_cookies()
        await tab.goto(tw.url + wanted)
        await sign_in(tab, tw.key)
        await expect(tab).to_have_url(tw.url + wanted)
