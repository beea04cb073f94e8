"""How long the dashboard's pages take in a large installation that is in trouble."""

import asyncio
from statistics import median

from loadtest.bench.firing import NOOP
from loadtest.bench.installation import installed
from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from loadtest.bench.stock import LABEL, LIMIT, STOCK_TENANT, snapshot

# Every page, and each with the filters that make it read the most.
_PAGES = (
    *("", "?window=1d", "tasks", "banners"),
    *("jobs", "jobs?nameContains=absent", "jobs?failing=true", "jobs?limitName=absent"),
    *(f"jobs?waitingFor=limit&limitName={LIMIT}", "jobs?waitingFor=hold", f"jobs?label={LABEL}"),
    *("change-jobs?verb=pause", "due", "due?coming=true"),
    *(
        "jobs/invoice-0",
        "jobs/invoice-1",
        "jobs/invoice-3",
        "jobs/{job}",
        "jobs/{job}/fires/{fire}",
    ),
    *("new-job", "jobs/invoice-3/edit"),
    *("runs", f"runs?status=UNSUCCESSFUL&type={NOOP}", f"runs?status=SKIPPED&type={NOOP}"),
    *("dead-letters", "dead-letters?errorCode=http_401", f"dead-letters?label={LABEL}"),
    *("dead-letters/replay", f"dead-letters/replay?label={LABEL}", "dead-letters/discard"),
    *("limits", f"limits?name={LIMIT}", "holds", "alerts"),
)
_REQUESTS = 5


async def pages(site: Site, sheet: Sheet) -> None:
    stock = await snapshot(site, "incident", site.options.count(1_000_000))
    async with installed(site, stock) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await asyncio.sleep(2)  # the end of start-up
        browser = await tw.browser(STOCK_TENANT)
        (letter,) = (await browser.get("/v1/dead-letters?limit=1"))["items"]
        times: dict[str, list[float]] = {page: [] for page in _PAGES}
        async with tw.metered("reading the pages"):
            for _ in range(_REQUESTS):
                for page in _PAGES:
                    path = page.format(job=letter["jobId"], fire=letter["fireId"])
                    times[page].append(await browser.milliseconds(f"/ui/{path}"))
    for page, values in times.items():
        sheet.add(f"/ui/{page}", median(values), "ms", Target("under", 200))
    sheet.add("slowest request", max(map(max, times.values())), "ms")
