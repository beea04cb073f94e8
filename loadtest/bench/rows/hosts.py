"""Whether webhook hosts that hang take the slots of those that answer."""

import asyncio
import time

from loadtest.bench.api import webhook, with_fields
from loadtest.bench.firing import BRIEFLY, Plan, fire_briefly, schedule
from loadtest.bench.installation import TENANT, Installation, installed
from loadtest.bench.programs.receiver import HANG, SLOW, SLOW_SECONDS
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.limits import limited
from loadtest.bench.rows.paced import paced
from loadtest.bench.site import Site
from loadtest.children import RunFailed
from tickwheel.config.settings import Settings

CUSTOMERS = 1000
HANGING_EACH = 5

_OTHER = "other"


async def of_many_tenants(site: Site, sheet: Sheet) -> None:
    count = site.options.count(CUSTOMERS)
    async with installed(site) as tw:
        known, new, hanging = await tw.start_hosts(3)
        await tw.start_nodes()
        noise = Plan(count * HANGING_EACH, job=webhook(hanging + HANG), tenants=count)
        await _beside(tw, sheet, noise, known, new)


async def under_many_limits(site: Site, sheet: Sheet) -> None:
    count = site.options.count(CUSTOMERS)
    async with installed(site) as tw:
        known, new, hanging = await tw.start_hosts(3)
        await tw.start_nodes()
        job = await limited(tw, webhook(hanging + HANG), count, concurrency=HANGING_EACH)
        await _beside(tw, sheet, Plan(count * HANGING_EACH, job=job), known, new)


async def many_hanging(site: Site, sheet: Sheet) -> None:
    count = site.options.count(CUSTOMERS)
    async with installed(site) as tw:
        known, new, *hanging = await tw.start_hosts(2 + count)
        await tw.start_nodes()
        job = with_fields(webhook(""), lambda number: {"target": hanging[number % count] + HANG})
        await _beside(tw, sheet, Plan(count * HANGING_EACH, job=job), known, new)


async def _beside(tw: Installation, sheet: Sheet, noise: Plan, known: str, new: str) -> None:
    """The noise has the default timeout, so it frees no slot while the healthy ones are sent."""
    await fire_briefly(tw, sheet, "a first answer", Plan(1, job=webhook(known)))
    await schedule(tw, [noise], time.time())
    count, seconds = paced(tw.site, 25, 4)
    healthy = {
        "own host that has answered": Plan(count, seconds, webhook(known), TENANT, delay=1),
        "another tenant's new host": Plan(count, seconds, webhook(new), _OTHER, delay=1),
    }
    fired = await fire_briefly(tw, sheet, "beside hanging webhooks", *healthy.values())
    for name, account in zip(healthy, fired.accounts, strict=True):
        sheet.add_lateness(name, account, worst=Target("under", 2000))


async def share(site: Site, sheet: Sheet) -> None:
    slots = int(site.options.settings.get("webhook_concurrency", Settings().webhook_concurrency))
    count = site.options.count(slots)
    async with installed(site) as tw:
        (host,) = await tw.start_hosts(1)
        await tw.start_nodes()
        slow = Plan(count, job=webhook(host + SLOW), tenant=_OTHER)

        async def measure(work: str, least: int) -> None:
            account = (await fire_briefly(tw, sheet, work, slow)).account
            most = account.most_within(SLOW_SECONDS)
            sheet.add(f"{work}: requests at once", most, "slots", Target("at least", least))
            sheet.add(f"{work}: all sent after", account.lateness[-1], "s")

        # One host may have a quarter of the slots. A few of them are always between two requests.
        least = min(count, int(slots / 4 * 0.95))
        await measure("a slow host", least)
        hanging = with_fields(webhook(host + HANG), lambda _: {"timeout": "1s"})
        await schedule(tw, [Plan(5 * count, job=hanging)], time.time())
        await _await_timeout(tw)
        await measure("the same, while it hangs for another tenant", least)


async def _await_timeout(tw: Installation) -> None:
    api, deadline = await tw.api(), time.monotonic() + BRIEFLY
    while not (await api.get("/v1/runs?status=TIMED_OUT&limit=1"))["items"]:
        if time.monotonic() > deadline:
            raise RunFailed("no webhook to the hanging host timed out")
        await asyncio.sleep(0.1)
