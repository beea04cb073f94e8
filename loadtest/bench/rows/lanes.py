"""What lanes, backlogs and alert rules cost while nothing happens to them."""

import asyncio
import time
from statistics import median

from loadtest.bench.filling import add_alerts
from loadtest.bench.firing import (
    BRIEFLY,
    NOOP,
    YEAR,
    Plan,
    fire,
    fire_briefly,
    rough_start,
    schedule,
)
from loadtest.bench.installation import Installation, installed
from loadtest.bench.meter import NODES, peak_megabytes
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.paced import NODE_MEMORY, paced, stay_idle
from loadtest.bench.site import Site
from loadtest.bench.stock import STOCK_TENANT, Kind, snapshot

_READS = {"stats": "/v1/stats", "tasks": "/v1/tasks", "overview": "/ui/"}
_REQUESTS = 7
_STOCKS: dict[str, tuple[Kind, int]] = {
    "idle keys": ("keyed_future", 100_000),
    "keys with a fire due": ("keyed_overdue", 100_000),
    "overdue fires": ("overdue", 1_000_000),
}


async def idle_lanes(site: Site, sheet: Sheet) -> None:
    stock = await snapshot(site, "keyed_future", site.options.count(1_000_000))
    async with installed(site, stock) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await stay_idle(tw, sheet, 5, Target("under", 5))
        plan = Plan(*paced(site, 1000, 6), tenant=STOCK_TENANT)
        fired = await fire_briefly(tw, sheet, "ordinary jobs", plan)
        sheet.add_lateness("ordinary jobs", fired.account, p99=Target("under", 100))
        sheet.add_cpu("ordinary jobs", fired.meter.cpu, plan.count)
        sheet.add("node's peak memory", peak_megabytes(tw.node.pid), "MB", NODE_MEMORY)
        await tw.stop(NODES)
        await tw.start_nodes(2)
        sheet.add("takeover", await _takeover(tw, sheet), "s", Target("under", 10))


async def _takeover(tw: Installation, sheet: Sheet) -> float:
    """The seconds from a node's death until fires that fell due just after it have all started."""
    plan = Plan(256, tenants=64)  # enough for both nodes to have some
    start = rough_start(tw, [plan], more=0.5)

    async def kill() -> float:
        await asyncio.sleep(start - 0.3 - time.time())
        await tw.kill_last_node()
        return time.time()

    async with asyncio.TaskGroup() as group:
        killing = group.create_task(kill())
        fired = await fire(tw, sheet, "takeover", plan, start=start, within=BRIEFLY)
    return fired.account.last_seen - killing.result()


async def reads(site: Site, sheet: Sheet) -> None:
    for what, (kind, full) in _STOCKS.items():
        count = site.options.count(full)
        async with installed(site, await snapshot(site, kind, count)) as tw:
            await tw.start_nodes()
            await asyncio.sleep(2)  # the end of start-up
            await _read(tw, sheet, f"{count:,} {what}")


async def _read(tw: Installation, sheet: Sheet, work: str) -> None:
    browser = await tw.browser(STOCK_TENANT)
    times: dict[str, list[float]] = {name: [] for name in _READS}
    async with tw.metered(f"reading {work}"):
        for _ in range(_REQUESTS):
            for name, path in _READS.items():
                times[name].append(await browser.milliseconds(path))
            if sum(map(sum, times.values())) > BRIEFLY * 1000:
                break
    for name, values in times.items():
        sheet.add(f"{work}: {name}", median(values), "ms", Target("under", 100))
    sheet.add(f"{work}: slowest request", max(map(max, times.values())), "ms")


async def alerts(site: Site, sheet: Sheet) -> None:
    count = site.options.count(2000)
    future = Plan(count, tenants=count)
    sheet.note("Each rule watches for every kind of event, for a tenant with one future job.")
    async with installed(site) as tw:
        url, _ = await tw.start_receiver()
        await tw.start_nodes()
        await schedule(tw, [future], time.time() + YEAR)
        await add_alerts(tw.sql, future.tenant_names, url)
        await stay_idle(tw, sheet, 10, Target("under", 5))
