import html
import re
from collections import namedtuple

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from tests.support.browser import OFFLINE, find_chromium
from tests.support.installation import PATIENCE

Seen = namedtuple("Seen", "status headers html text")


class Visitor:
    """A browser without scripts, which follows no redirect."""

    def __init__(self, tw, http):
        self.tw, self.http, self.cookie = tw, http, ""

    async def request(self, method, path, headers=None, **options):
        async with self.http.request(
            method,
            self.tw.url + path,
            headers={"Cookie": self.cookie} | (headers or {}),
            allow_redirects=False,
            **options,
        ) as reply:
            page = await reply.text()
        if "Set-Cookie" in reply.headers:
            self.cookie = reply.headers["Set-Cookie"].partition(";")[0]
        text = " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())
        return Seen(reply.status, reply.headers, page, text)

    async def get(self, path, **params):
        return await self.request("GET", path, params=params)

    async def post(self, path, headers=None, /, **form):
        return await self.request("POST", path, headers, data=form)

    async def sign_in(self, key):
        assert (await self.post("/ui/sign-in", key=key)).status == 303
        self.token = re.search(r'name="token" value="(\w+)"', (await self.get("/ui/jobs")).html)[1]
        return self

    async def submit(self, path, **form):
        return await self.post(path, token=self.token, **form)


@pytest.fixture
async def stranger(tw):
    """Makes visitors who are not signed in."""
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        yield lambda: Visitor(tw, http)


@pytest.fixture
async def visitor(tw, stranger):
    return await stranger().sign_in(tw.key)


@pytest.fixture
def keeps_pages():
    """Whether Back may show a page that was kept whole. Playwright's Chromium keeps none."""
    return False


@pytest.fixture
async def tab(keeps_pages):
    """A page in Chromium. The test fails on any console error, policy violations included."""
    assert find_chromium(), "there is no Chromium on PATH: scripts/test installs it"
    expect.set_options(timeout=PATIENCE * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=find_chromium(),
            args=OFFLINE,
            ignore_default_args=["--disable-back-forward-cache"] if keeps_pages else None,
        )
        context = await browser.new_context(timezone_id="Asia/Tokyo", ignore_https_errors=True)
        page = await context.new_page()
        page.set_default_timeout(2 * PATIENCE * 1000)
        page.errors, page.requested = [], []
        page.on("console", lambda m: page.errors.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
        errors = list(page.errors)
        await browser.close()
    assert errors == []


@pytest.fixture
async def page(tw, tab):
    """Signed in, on the overview."""
    await tab.goto(tw.url)
    await tab.get_by_label("API key").fill(tw.key)
    await tab.keyboard.press("Enter")
    await tab.wait_for_url(f"{tw.url}/ui/")
    return tab
