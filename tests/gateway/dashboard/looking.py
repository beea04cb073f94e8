"""What the tests of several pages share."""

from tests.support.installation import eventually

LATER = {"type": "report", "schedule": {"delay": "1h"}}
MARKUP = """"'></pre></textarea><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}`"""
DIGITS = 9007199254740993123


async def says(visitor, job, *phrases):
    """Waits until the top of the job's page has them all."""

    async def probe():
        top = (await visitor.get(f"/ui/jobs/{job['jobId']}")).text.partition("Attempts")[0]
        return all(phrase in top for phrase in phrases)

    await eventually(probe)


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


async def check_layout(page):
    assert await page.locator("main img, main script").count() == 0, page.url
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360, page.url


async def refreshed(page):
    """Waits for a refresh that has gone through, and brings it forward."""
    await page.evaluate("""new Promise((resolve) => {
        const asking = setInterval(() => dispatchEvent(new Event("visibilitychange")), 100);
        addEventListener("refreshed", () => resolve(clearInterval(asking)), { once: true });
    })""")


async def sign_in(page, key):
    await page.get_by_label("API key").fill(key)
    await page.keyboard.press("Enter")
