import asyncio
import ssl
import subprocess

import aiohttp
import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.gateway.dashboard.looking import LATER, press, refreshed, sign_in
from tickwheel.domain.problems import Unavailable
from tickwheel.store.access import sign_ins

PASSED_ON = ("Content-Type", "Location", "Set-Cookie", "Content-Security-Policy", "Cache-Control")


class Proxy:
    """Ends TLS in front of the installation's latest gateway. `instead` may answer for it."""

    def __init__(self, tw, http):
        self.tw, self.http, self.instead = tw, http, None

    async def handle(self, request):
        if self.instead and (answer := await self.instead()) is not None:
            return answer
        try:
            async with self.http.request(
                request.method,
                self.tw.url + request.raw_path,
                headers={**request.headers, "X-Forwarded-Proto": "https"},
                data=await request.read() or None,
                allow_redirects=False,
            ) as reply:
                headers = {name: reply.headers[name] for name in PASSED_ON if name in reply.headers}
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
        except aiohttp.ClientError:
            return web.Response(status=502, text="<h1>Bad Gateway</h1>", content_type="text/html")


@pytest.fixture
async def proxy(tw, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=proxy"]
    command += ["-keyout", key, "-out", certificate]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        proxy = Proxy(tw, http)
        runner = web.ServerRunner(web.Server(proxy.handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        proxy.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
        yield proxy
        await runner.cleanup()


def forgive_failed_loads(page):
    page.errors[:] = [error for error in page.errors if "Failed to load resource" not in error]


async def test_behind_a_tls_proxy(tw, proxy, tab, monkeypatch):
    await tab.goto(f"{proxy.url}/ui/holds")
    await sign_in(tab, tw.key)
    await tab.get_by_label("Task", exact=True).fill("webhook")
    (cookie,) = await tab.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
    await press(tab, "Hold this task")
    await expect(tab.locator("#notices")).to_contain_text("The hold on webhook is on")
    await tw.put("/v1/holds/mail", {})
    await expect(tab.locator("#hold-mail")).to_be_visible()

    stale = tab.locator("#stale")
    await tw.stop_nodes()
    await expect(stale).to_contain_text("another page came in its place (502)")
    await expect(tab.locator("#notices")).to_be_hidden()
    await tw.start_node()
    await expect(stale).to_be_hidden()

    async def splash():
        return web.Response(text="<h1>Back soon</h1>", content_type="text/html")

    proxy.instead = splash
    await expect(stale).to_contain_text("another page came in its place (200)")
    await expect(tab.locator("#hold-mail")).to_be_visible()
    proxy.instead = None
    await refreshed(tab)

    back = asyncio.Event()

    async def hang():
        await back.wait()

    proxy.instead = hang
    await expect(stale).to_contain_text("The node does not answer.")
    back.set()
    await expect(stale).to_be_hidden()

    async def away(*_):
        raise Unavailable("Postgres is away")

    with monkeypatch.context() as patched:
        patched.setattr(sign_ins, "signed_in", away)
        await expect(stale).to_contain_text("Postgres is away.")
    await expect(stale).to_be_hidden()
    assert all(url.startswith(proxy.url) for url in tab.requested)
    forgive_failed_loads(tab)


async def test_a_page_says_that_its_job_has_gone_and_that_its_node_has(tw, page):
    job = await tw.create(**LATER)
    await page.goto(f"{tw.url}/ui/jobs/{job['jobId']}")
    await tw.delete(f"/v1/jobs/{job['jobId']}", erase="true")
    await expect(page.locator("#stale")).to_contain_text("no longer exists. There is no job")
    await tw.stop_nodes()
    await expect(page.locator("#stale")).to_contain_text("The node does not answer.")
    await page.close()
    forgive_failed_loads(page)


async def test_a_hold_comes_and_goes_on_a_page_that_refreshes_nothing_else(tw, page):
    await page.goto(f"{tw.url}/ui/limits/new")
    await page.get_by_label("Name", exact=True).fill("crm")
    await tw.put("/v1/holds/*", {})
    await expect(page.locator("#on-hold")).to_contain_text("Every task is on hold")
    await tw.delete("/v1/holds/*")
    await expect(page.locator("#on-hold")).to_have_count(0)
    await expect(page.get_by_label("Name", exact=True)).to_have_value("crm")
    await expect(page.get_by_label("Name", exact=True)).to_be_focused()


async def test_a_refresh_changes_nothing_that_the_user_has_done(page):
    kept = await page.evaluate("""async () => {
        const { patchRegion } = await import(document.getElementById("patch").href);
        const make = (...values) => Object.assign(document.createElement("div"), {
            innerHTML: values.map((v) => `<input type=checkbox name=row value=${v}>`).join("")
                + values.map((v) => `<a id=${v} href=#>${v}</a>`).join("")
                + "<details id=shut open></details><details id=opened></details>"
                + `<input id=typed value=${values[0]}><dialog id=asking>${values[0]}</dialog>`,
        });
        const region = document.body.appendChild(make("a", "b"));
        const one = (selector) => region.querySelector(selector);
        one("[value=b]").checked = one("#opened").open = true;
        one("#shut").open = false;
        one("#typed").value = "mine";
        one("#b").focus();
        patchRegion(region, make("b", "c", "a"));
        const focused = document.activeElement.id;
        one("dialog").showModal();
        patchRegion(region, make("d"));
        const listed = (css, name) => [...region.querySelectorAll(css)].map((e) => e[name]);
        return [listed(":checked", "value"), listed("[open]", "id"), one("#typed").value, focused];
    }""")
    assert kept == [["b"], ["opened", "asking"], "mine", "b"]


@pytest.mark.parametrize("keeps_pages", [False, True])
async def test_after_back_the_filters_are_those_of_the_list(tw, page):
    await page.goto(f"{tw.url}/ui/jobs?type=mail")
    task, status = page.locator(".filters [name=type]"), page.locator(".filters [name=status]")
    await task.fill("report")
    await status.select_option("FAILED")
    await page.locator("#find").fill("sought")
    await press(page, "Filter")
    await page.go_back(wait_until="commit")
    await page.wait_for_function("() => document.readyState === 'complete'")
    await expect(task).to_have_value("mail")
    await expect(status).to_have_value("")
    await expect(page.locator("#find")).to_have_value("")

    # Not every browser keeps a page that may not be stored.
    await task.fill("report")
    await page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    await expect(task).to_have_value("mail")
