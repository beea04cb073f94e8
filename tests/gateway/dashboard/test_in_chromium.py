import re
from urllib.parse import urlencode

from playwright.async_api import expect

from tickwheel.domain.wire import Outcome
from tickwheel.store.access import sign_ins, tenants

MARKUP = """"'></pre></textarea><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}`"""
DIGITS = 9007199254740993123


async def tab_to(page, name):
    """Moves the focus to the control of that name, by the Tab key alone."""
    for _ in range(60):
        await page.keyboard.press("Tab")
        if await page.evaluate("document.activeElement.textContent.trim()") == name:
            return
    raise AssertionError(f"Tab does not reach {name}")


async def press(page, name):
    await tab_to(page, name)
    async with page.expect_navigation():
        await page.keyboard.press("Enter")


async def test_a_link_signs_in_and_leaves_no_secret_in_an_address(tw, tab):
    link = await sign_ins.add_sign_in(tw.db, tenants.key_id_of(tw.key), link=True)
    await tab.goto(f"{tw.url}/ui/sign-in#{link}", wait_until="commit")
    await expect(tab.get_by_role("heading", name="Lateness")).to_be_visible()
    assert not any(link in url.partition("#")[0] for url in tab.requested)
    assert await tab.evaluate("document.cookie") == ""

    await tenants.revoke_key(tw.db, tw.key)
    await expect(tab.get_by_label("API key")).to_be_visible()


async def test_markup_stays_text_and_every_page_fits_a_phone(tw, page):
    async def fail(attempt):
        return Outcome("FAILED", error=MARKUP + "x" * 400, error_code=MARKUP, retry=False)

    task, name = "t" * 128, "n" * 200
    await tw.executor({task: fail})
    labels, payload = {"team": MARKUP}, {"id": DIGITS, MARKUP: MARKUP}
    await tw.finished(await tw.create(type=task, name=name, labels=labels, payload=payload))
    await tw.create(target="http://127.0.0.1/?" + MARKUP, name="hook", paused=True)
    await tw.create(type="w" * 128)

    await page.set_viewport_size({"width": 360, "height": 740})
    query = urlencode({"namePrefix": MARKUP, "label": MARKUP, "payload": MARKUP, "type": MARKUP})
    for path in ("", "jobs", f"jobs/{name}", "dead-letters"):
        await page.goto(f"{tw.url}/ui/{path}")
        assert MARKUP in await page.locator("main").text_content(), path
        await check_layout(page)
    for path in ("tasks", "jobs/hook", f"new-job?{query}", "dead-letters/replay"):
        await page.goto(f"{tw.url}/ui/{path}")
        await check_layout(page)
    await page.goto(f"{tw.url}/ui/jobs/{name}")
    await expect(page.locator("#payload")).to_contain_text(f'"id": {DIGITS},')

    await page.goto(f"{tw.url}/ui/jobs?{query}")
    await expect(page.get_by_label("Label")).to_have_value(MARKUP)
    await check_layout(page)
    assert "422" in page.errors.pop()
    assert all(url.startswith(tw.url) for url in page.requested)


async def check_layout(page):
    assert await page.locator("main img, main script").count() == 0, page.url
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360, page.url


async def test_the_overview_follows_what_happens_and_says_when_it_cannot(tw, receiver, page):
    await expect(page.locator("#p99")).to_have_text("\N{EN DASH}")
    receiver.respond = lambda request: 410 if request.path == "/gone" else 200
    await tw.create_many([{"target": receiver.url + path} for path in ("/", "/", "/gone")])
    await tw.create(type="absent")
    await expect(page.locator("#started")).to_have_text("3 started")
    await expect(page.locator("#failed")).to_have_text("1")
    await expect(page.locator("#backlog")).to_have_text("1")
    await expect(page.locator("#p99")).to_have_text(re.compile(r"[0-9.]+ m?s"))
    await expect(page.locator(".bars.failed")).to_have_attribute("d", re.compile("^M[^M]+z$"))
    await expect(page.get_by_role("heading", name="No worker offers absent")).to_be_visible()

    light = await page.evaluate("getComputedStyle(document.body).backgroundColor")
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate("getComputedStyle(document.body).backgroundColor") != light

    await page.route("**/ui/", lambda route: route.abort())
    await expect(page.locator("#stale")).to_contain_text("The node does not answer")
    await page.unroute("**/ui/")
    await expect(page.locator("#stale")).to_be_hidden()
    page.errors[:] = [error for error in page.errors if "ERR_FAILED" not in error]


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


async def test_dead_letters_are_replayed_by_choice_or_by_filter(tw, receiver, page):
    async def left():
        return {letter["jobName"] for letter in await tw.all("/v1/dead-letters")}

    receiver.respond = lambda request: 410
    teams = {"a": "red", "b": "red", "c": "blue", "d": "green"}
    for name, team in teams.items():
        await tw.finished(await tw.create(name=name, target=receiver.url, labels={"team": team}))
    receiver.respond = lambda request: 200

    await page.goto(f"{tw.url}/ui/dead-letters")
    await expect(page.get_by_role("button", name="Replay chosen")).to_be_disabled()
    await page.get_by_label("Choose c,").check()
    await press(page, "Replay chosen")
    assert await left() == {"a", "b", "d"}

    await page.get_by_label("Label").fill("team:red")
    await press(page, "Filter")
    await press(page, "Replay all that match…")
    await expect(page.get_by_role("heading")).to_have_text("Replay 2 dead letters?")
    await press(page, "Replay")
    await expect(page.get_by_role("status")).to_have_text("Replaying 2 dead letters.")
    assert await left() == {"d"}
    await receiver.received(7)
