import re

from playwright.async_api import expect

from tests.gateway.dashboard.looking import LATER, says


async def test_a_hold_is_shown_and_its_task_is_not_called_unserved(tw, visitor):
    await tw.put("/v1/holds/absent", {})
    await says(visitor, await tw.create(**LATER | {"type": "absent"}), "absent is on hold")
    await tw.create(type="absent")
    for path in ("/ui/", "/ui/tasks"):
        text = (await visitor.get(path)).text
        assert "absent is on hold" in text
        assert "No worker offers" not in text
    assert "absent On hold" in text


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
