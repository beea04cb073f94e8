import asyncio
import html
import re
import shlex

from playwright.async_api import expect

from tests.gateway.dashboard.looking import LATER, says
from tests.support.command_line import tickwheel
from tests.support.processes import TICKWHEEL
from tickwheel.domain.firing.lateness import position_of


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


async def steady(tw, lateness):
    """Two nodes have started five a second between them, for the last minute and the next."""
    await tw.sql(
        """INSERT INTO stats
        SELECT date_bin('10s', now(), '2000-01-01Z') + n * interval '10s', 'acme', node,
            25, 25, 0, 0, 0, '{}', ARRAY[$1::smallint], '{25}'
        FROM generate_series(-6, 6) AS n, unnest('{a,b}'::text[]) AS node""",
        position_of(lateness),
    )


async def test_the_headlines_say_the_present_rate_and_the_true_lateness(tw, visitor):
    await steady(tw, 72)

    page = await visitor.get("/ui/")

    assert "Rate 5/s now, over 10 s" in page.text
    assert re.search("p507[1-3] s p997[1-3] s", page.text)
    assert 'href="/ui/jobs?failing=true"' in page.html
    assert 'href="/ui/runs?status=UNSUCCESSFUL"' in page.html
    status = (await tickwheel(tw.url, tw.key, "status")).output
    assert "5 starts a second" in status
    assert re.search("p50 7[1-3] s, p99 7[1-3] s", status)


async def test_the_days_chart_has_dates(visitor):
    text = (await visitor.get("/ui/", window="1d")).text
    assert re.search(r"\d\d [A-Z]\w\w \d\d:\d\d UTC\d\d [A-Z]\w\w \d\d:\d\dnow", text)
    assert re.search(r"\d\d [A-Z]\w\w \d\d:\d\d UTC to \d\d:\d\d: started 0/s", text)


async def test_a_chart_is_read_by_keys_and_by_pointing_across_refreshes(tw, page):
    await steady(tw, 72)
    await page.reload()
    chart = page.get_by_role("slider", name="Attempts started per second")
    reading = chart.locator(".reading")
    await page.get_by_role("slider", name="Lateness").focus()

    for key in ("Tab", "ArrowLeft", "ArrowLeft"):
        await page.keyboard.press(key)

    await expect(reading).to_be_visible()
    await expect(reading).to_have_text(re.compile(r"\d\d:\d\d:\d0 UTC to .*: started 5/s"))
    chosen = await reading.text_content()
    await page.evaluate("new Promise((done) => addEventListener('refreshed', () => done()))")
    await expect(chart).to_be_focused()
    await expect(chart).to_have_attribute("aria-valuetext", chosen)
    await page.keyboard.press("Home")
    await expect(reading).to_contain_text("started 0/s")

    backlog = page.get_by_role("slider", name="backlog")
    await backlog.locator(".step").nth(29).click()
    await expect(backlog).to_have_attribute("aria-valuenow", "30")
    await expect(backlog.locator(".reading")).to_be_visible()


async def test_the_first_steps_work_as_they_are_written(tw, visitor, tmp_path):
    page = await visitor.get("/ui/")
    blocks = re.findall(r'<pre id="([\w-]+)">(.*?)</pre>', page.html, re.S)
    shown = {name: html.unescape(text) for name, text in blocks}
    (tmp_path / "tasks.py").write_text(shown["worker-file"])

    await tickwheel(tw.url, tw.key, *shlex.split(shown["create-command"])[1:])
    arguments = shlex.split(shown["worker-command"])[1:]
    worker = await asyncio.create_subprocess_exec(
        TICKWHEEL, *arguments, cwd=tmp_path, env=tw.environment()
    )
    try:
        job = await tw.finished((await tw.all("/v1/jobs"))[0])
    finally:
        worker.terminate()
        await worker.wait()

    assert job["lastRun"]["result"] == "Hello, Ada!"
    assert "There are no jobs yet" in page.text
    assert "There are no jobs yet" not in (await visitor.get("/ui/")).text
