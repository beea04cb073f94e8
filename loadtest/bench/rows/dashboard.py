"""How long the dashboard's pages take in a large installation that is in trouble."""

import asyncio
import time
from statistics import median

from loadtest.bench.firing import NOOP
from loadtest.bench.installation import installed
from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from loadtest.bench.stock import STOCK_TENANT, snapshot

_PAGES = ("", "jobs", "dead-letters", "tasks")
_REQUESTS = 5


async def pages(site: Site, sheet: Sheet) -> None:
    stock = await snapshot(site, "incident", site.options.count(1_000_000))
    async with installed(site, stock) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await asyncio.sleep(2)  # the end of start-up
        browser = await tw.browser(STOCK_TENANT)
        times: dict[str, list[float]] = {page: [] for page in _PAGES}
        async with tw.metered("reading the pages"):
            for _ in range(_REQUESTS):
                for page in _PAGES:
                    started = time.perf_counter()
                    await browser.call(f"/ui/{page}")
                    times[page].append((time.perf_counter() - started) * 1000)
    for page, values in times.items():
        sheet.add(f"/ui/{page}", median(values), "ms", Target("under", 200))
    sheet.add("slowest request", max(map(max, times.values())), "ms")
