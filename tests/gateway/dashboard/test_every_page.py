import html
import re
from urllib.parse import urlencode

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.looking import DIGITS, MARKUP, check_layout, refreshed
from tests.support.installation import eventually
from tickwheel.domain.wire import Outcome
from tickwheel.gateway.dashboard.app import _PAGES
from tickwheel.store.access import sign_ins, tenants

HOSTILE = urlencode(dict.fromkeys(("namePrefix", "label", "payload", "type"), MARKUP))
PARTS_OF_PAGES = {"new-job/preview", "jobs/{ref:str}/edit/preview"}
SHOWING_ERRORS = {
    *("", "jobs", "runs", "dead-letters"),
    *("jobs/{ref:str}", "jobs/{ref:str}/fires/{fire:str}"),
}
LISTS = SHOWING_ERRORS | {"tasks", "due", "limits", "holds", "alerts"}


async def test_bad_input_gets_a_page_that_names_the_cause(tw, visitor):
    for path, status, cause in [
        ("/ui/jobs?label=nocolon", 422, "label"),
        ("/ui/jobs?status=ASLEEP", 422, "ASLEEP"),
        ("/ui/jobs?namePrefix=%00", 422, "namePrefix"),
        ("/ui/jobs?cursor=x", 422, "cursor"),
        ("/ui/jobs?type=%ff", 400, "UTF-8"),
        ("/ui/jobs/absent", 404, "no job absent"),
        ("/ui/dead-letters?jobId=absent", 422, "no job absent"),
        ("/ui/dead-letters?done=replay.%C3%A9", 200, "Sign out Dead letters"),
        ("/ui/limits?name=absent", 404, "no limit absent"),
        ("/ui/limits?nameContains=%00", 422, "nameContains"),
        ("/ui/alerts?name=%00", 404, "no alert"),
        ("/ui/holds?cursor=%00", 422, "cursor"),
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
        seen = await visitor.submit("/ui/new-job", **{"when": "now"} | form, name="kept-name")
        assert seen.status == 422
        assert cause in seen.text
        assert 'value="kept-name"' in seen.html
    assert await tw.all("/v1/jobs") == []


async def test_a_link_signs_in_and_leaves_no_secret_in_an_address(tw, tab):
    link = await sign_ins.add_sign_in(tw.db, tenants.key_id_of(tw.key), link=True)
    await tab.goto(f"{tw.url}/ui/sign-in#{link}", wait_until="commit")
    await expect(tab.get_by_role("heading", name="Lateness")).to_be_visible()
    assert not any(link in url.partition("#")[0] for url in tab.requested)
    assert await tab.evaluate("document.cookie") == ""

    await tenants.revoke_key(tw.db, tw.key)
    await expect(tab.get_by_label("API key")).to_be_visible()


@pytest.fixture
async def addresses(tw, visitor):
    """Of each page, by its route. Every name is long, every text is markup, and a hold is on."""

    async def fail(attempt):
        return Outcome("FAILED", error=MARKUP + "x" * 400, error_code=MARKUP, retry=False)

    task, name = "t" * 128, "n" * 200
    await tw.executor({task: fail})
    labels, payload = {"team": MARKUP}, {"id": DIGITS, MARKUP: MARKUP}
    await tw.finished(await tw.create(type=task, labels=labels, payload=payload))
    (letter,) = await tw.all("/v1/dead-letters")
    replay = await visitor.submit("/ui/dead-letters", fireId=letter["fireId"])

    async def progress():
        seen = await visitor.request("GET", replay.headers["Location"])
        return re.search(r'href="/ui/(dead-letters/progress/[^"]+)', seen.html)

    failed = await tw.create(type=task, name=name, labels=labels, payload=payload)
    await tw.finished(failed)
    (run,) = await tw.runs(failed)
    await tw.create(target="http://127.0.0.1/?" + MARKUP, name="hook", paused=True)
    await tw.put(f"/v1/limits/{name}", {"perKey": {"concurrency": 1}})
    await tw.create(type="w" * 128, limitName=name, limitKey=MARKUP)
    await tw.put(f"/v1/alerts/{name}", {"target": "http://127.0.0.1/<img>", "labels": labels})
    await tw.put(f"/v1/holds/{'h' * 128}", {})
    plain = ("", "tasks", "jobs", "due", "runs", "holds", "holds/all", "limits/new", "alerts/new")
    letters = ("dead-letters", "dead-letters/replay", "dead-letters/discard")
    return {path: [path] for path in plain + letters} | {
        "jobs/{ref:str}": [f"jobs/{name}", "jobs/hook"],
        "jobs/{ref:str}/edit": ["jobs/hook/edit", f"jobs/{name}/edit"],
        "jobs/{ref:str}/fires/{fire:str}": [f"jobs/{name}/fires/{run['fireId']}"],
        "change-jobs": ["change-jobs?verb=cancel"],
        "new-job": [f"new-job?{HOSTILE}"],
        "dead-letters/progress/{ref:str}": [html.unescape((await eventually(progress))[1])],
        **{kind: [kind, f"{kind}?name={name}"] for kind in ("limits", "alerts")},
        **{f"{kind}/delete": [f"{kind}/delete?name={name}"] for kind in ("limits", "alerts")},
    }


async def test_every_page_is_safe_fits_a_phone_and_tells_of_a_hold_and_of_an_absent_node(
    tw, page, addresses
):
    assert addresses.keys() == _PAGES.keys() - PARTS_OF_PAGES
    await page.set_viewport_size({"width": 360, "height": 740})

    for route, paths in addresses.items():
        for path in paths:
            assert (await page.goto(f"{tw.url}/ui/{path}")).status == 200, path
            await check_layout(page)
            await expect(page.locator("#on-hold"), path).to_be_visible()
            if route in LISTS:
                await expect(page.locator("#live"), path).to_be_visible()
            if route in SHOWING_ERRORS and path == paths[0]:
                assert MARKUP in await page.locator("main").text_content(), path

            await page.context.set_offline(True)
            await until_the_banner_shows(page)
            await expect(page.locator("#stale"), path).to_contain_text("does not answer")
            await page.context.set_offline(False)
            await refreshed(page)
            await expect(page.locator("#stale"), path).to_be_hidden()
            await check_layout(page)
    page.errors[:] = [error for error in page.errors if "ERR_INTERNET_DISCONNECTED" not in error]

    await page.goto(f"{tw.url}/ui/{addresses['jobs/{ref:str}'][0]}")
    await expect(page.locator("#payload")).to_contain_text(f'"id": {DIGITS},')
    await page.goto(f"{tw.url}/ui/jobs?{HOSTILE}")
    await expect(page.get_by_label("Label")).to_have_value(MARKUP)
    await check_layout(page)
    assert "422" in page.errors.pop()
    assert all(url.startswith(tw.url) for url in page.requested)


async def test_no_page_gives_a_reader_a_button_or_another_tenant_an_error(tw, stranger, addresses):
    reader = await stranger().sign_in((await tw.tenant("acme", read_only=True)).key)
    rival = await stranger().sign_in((await tw.tenant("rival")).key)

    for path in (f"/ui/{path}" for paths in addresses.values() for path in paths):
        assert (await stranger().request("GET", path)).status == 303, path
        seen = await reader.request("GET", path)
        assert seen.status in (200, 403), path
        forms = re.findall(r'<form[^>]*method="post".*?</form>', seen.html, re.DOTALL)
        assert ["Sign out" in form for form in forms if "<button" in form] == [True], path
        assert "x" * 50 not in (await rival.request("GET", path)).html, path


async def until_the_banner_shows(page):
    await page.evaluate("""new Promise((resolve) => {
        const stale = document.getElementById("stale");
        const asking = setInterval(() => {
            if (stale.hidden) dispatchEvent(new Event("visibilitychange"));
            else resolve(clearInterval(asking));
        }, 50);
    })""")
