from urllib.parse import urlencode

from playwright.async_api import expect

from tests.gateway.dashboard.looking import DIGITS, MARKUP, check_layout
from tickwheel.domain.wire import Outcome
from tickwheel.store.access import sign_ins, tenants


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


async def test_markup_stays_text_and_every_page_fits_a_phone(tw, page):
    async def fail(attempt):
        return Outcome("FAILED", error=MARKUP + "x" * 400, error_code=MARKUP, retry=False)

    task, name = "t" * 128, "n" * 200
    await tw.executor({task: fail})
    labels, payload = {"team": MARKUP}, {"id": DIGITS, MARKUP: MARKUP}
    await tw.finished(await tw.create(type=task, name=name, labels=labels, payload=payload))
    await tw.create(target="http://127.0.0.1/?" + MARKUP, name="hook", paused=True)
    await tw.create(type="w" * 128)

    await tw.put(f"/v1/limits/{name}", {"perKey": {"concurrency": 1}})
    await tw.create(type="w" * 128, limitName=name, limitKey=MARKUP)
    await tw.put(f"/v1/alerts/{name}", {"target": "http://127.0.0.1/<img>", "labels": labels})
    await tw.put(f"/v1/holds/{'h' * 128}", {})
    rules = [f"{kind}{rest}" for kind in ("limits", "alerts") for rest in ("", f"?name={name}")]
    rules += ["holds", f"limits/delete?name={name}"]

    await page.set_viewport_size({"width": 360, "height": 740})
    query = urlencode({"namePrefix": MARKUP, "label": MARKUP, "payload": MARKUP, "type": MARKUP})
    for path in ("", "jobs", f"jobs/{name}", "dead-letters"):
        await page.goto(f"{tw.url}/ui/{path}")
        assert MARKUP in await page.locator("main").text_content(), path
        await check_layout(page)
    for path in ("tasks", "jobs/hook", f"new-job?{query}", "dead-letters/replay", *rules):
        await page.goto(f"{tw.url}/ui/{path}")
        await check_layout(page)
    await page.goto(f"{tw.url}/ui/jobs/{name}")
    await expect(page.locator("#payload")).to_contain_text(f'"id": {DIGITS},')

    await page.goto(f"{tw.url}/ui/jobs?{query}")
    await expect(page.get_by_label("Label")).to_have_value(MARKUP)
    await check_layout(page)
    assert "422" in page.errors.pop()
    assert all(url.startswith(tw.url) for url in page.requested)
