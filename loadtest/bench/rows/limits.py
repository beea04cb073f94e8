"""A limit, a key or a tenant for each customer."""

import time

from loadtest.bench.api import Maker, one_off, webhook, with_fields
from loadtest.bench.filling import add_limits, use_up_rates
from loadtest.bench.firing import NOOP, Plan, fire_briefly, schedule
from loadtest.bench.installation import TENANT, Installation, installed
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.paced import paced, stay_idle
from loadtest.bench.site import Site
from loadtest.children import RunFailed
from loadtest.faults.link import DISTANT, Link


async def limited(tw: Installation, job: Maker, count: int, **limit: int) -> Maker:
    """Adds `count` limits, which the jobs use in turn."""
    names = [f"customer-{n}" for n in range(count)]
    await add_limits(tw.sql, TENANT, names, **limit)
    return with_fields(job, lambda number: {"limitName": names[number % count]})


async def distant(site: Site, sheet: Sheet) -> None:
    count, port = site.options.count(1000), site.postgres.port
    async with Link(lambda: port) as link, installed(site) as tw:
        url, _ = await tw.start_receiver()
        await tw.start_nodes(database_url=site.database_url.replace(f":{port}/", f":{link.port}/"))
        link.delay = DISTANT
        plan = Plan(count, job=await limited(tw, webhook(url), count, rate=1000))
        other = Plan(20, job=webhook(url), tenant="other")
        fired = await fire_briefly(tw, sheet, "a limit each", plan, other)
    sheet.note(f"A proxy delays the node's link to Postgres by {DISTANT * 1000:g} ms each way.")
    for name, account in zip(("a limit each", "another tenant"), fired.accounts, strict=True):
        sheet.add(f"{name}: all sent after", account.lateness[-1], "s", Target("under", 3))
    sheet.add_cpu("a limit each", fired.meter.cpu, count + other.count)


async def spent(site: Site, sheet: Sheet) -> None:
    count = site.options.count(5000)
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP, count=1, concurrency=32)
        blocked = Plan(count, job=await limited(tw, one_off(NOOP), count, rate=1))
        await use_up_rates(tw.sql)
        await schedule(tw, [blocked], time.time())
        await stay_idle(tw, sheet, 5, Target("under", 5))
        fired = await fire_briefly(tw, sheet, "without a limit", Plan(*paced(site, 20, 5)))
        if (waiting := await tw.stored_fires(TENANT)) != count:
            raise RunFailed(f"{waiting:,} of {count:,} fires still wait for their used-up limits")
    sheet.add_lateness("without a limit", fired.account, worst=Target("under", 100))


async def spread(site: Site, sheet: Sheet) -> None:
    count, job = site.options.count(20_000), one_off(NOOP)
    keyed = with_fields(job, lambda number: {"limitName": "keyed", "limitKey": f"key-{number}"})
    sheet.note("Each limit and each key has both a concurrency and a rate, and reaches neither.")
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await add_limits(tw.sql, TENANT, ["keyed"], key_concurrency=10, key_rate=1000)
        plans = {
            "plain": Plan(count),
            "a limit each": Plan(
                count, job=await limited(tw, job, count, concurrency=10, rate=1000)
            ),
            "a key each": Plan(count, job=keyed),
            # Last, because the workers count as shared from then on.
            "many tenants": Plan(count, tenants=site.options.count(2000)),
        }
        rates = {}
        for work, plan in plans.items():
            fired = await fire_briefly(tw, sheet, work, plan)
            sheet.add_burst(work, fired.account, fired.meter.cpu)
            rates[work] = fired.account.rate
            if work != "plain":
                ratio = rates[work] / rates["plain"]
                sheet.add(f"{work} over plain", ratio, "times", Target("at least", 0.5))
