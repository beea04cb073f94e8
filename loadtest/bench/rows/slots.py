"""How workers are shared: by many tasks, and with large payloads."""

import base64
import os
import time

from loadtest.bench.accounting import Account
from loadtest.bench.api import Maker, one_off, sleeping, with_fields
from loadtest.bench.firing import BRIEFLY, Plan, fire, fire_briefly, rough_start
from loadtest.bench.installation import installed
from loadtest.bench.records import STOCK, Records
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.paced import paced
from loadtest.bench.site import Site
from loadtest.bench.stock import stock_timetable

SLOTS = 32
LARGE_BYTES = 255 * 1024

_OTHER = "other"
_LONG = 15  # seconds
# Each claim takes a fence.
_CLAIMS = "SELECT last_value FROM tickwheel.fences"


def _sleepers(count: int) -> list[str]:
    return [f"sleep-{n}" for n in range(count)]


def _in_turn(tasks: list[str], seconds: float) -> Maker:
    return with_fields(sleeping(seconds), lambda number: {"type": tasks[number % len(tasks)]})


async def two_tasks(site: Site, sheet: Sheet) -> None:
    tasks = _sleepers(2)
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(*tasks, count=1, concurrency=SLOTS)
        quick = _in_turn(tasks, 0)
        await fire_briefly(tw, sheet, "sharing the worker", Plan(2, job=quick, tenant=_OTHER))
        records, long, job = (
            Records(site.scratch, STOCK),
            stock_timetable(4 * SLOTS),
            _in_turn(tasks, _LONG),
        )
        await (await tw.api()).create(range(long.first, 0), lambda number: job(number, time.time()))
        quiet = Plan(*paced(site, 10, 4), quick, _OTHER, delay=1)
        fired = await fire_briefly(tw, sheet, "beside two tasks", quiet)
        taken = Account(long, records.by_process()).most_within(_LONG)
    sheet.add(
        f"slots of {SLOTS} that one tenant took", taken, "slots", Target("at most", SLOTS * 3 / 4)
    )
    sheet.add_lateness("another tenant", fired.account, worst=Target("under", 2000))


async def many_tasks(site: Site, sheet: Sheet) -> None:
    tasks, seconds = _sleepers(site.options.count(500)), 0.2
    plan = Plan(3 * len(tasks), job=_in_turn(tasks, seconds))
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(*tasks, count=1, concurrency=SLOTS)
        before = await tw.sql.fetchval(_CLAIMS)
        start = rough_start(tw, [plan], more=1)
        fired = await fire(tw, sheet, "many tasks", plan, start=start, within=2 * BRIEFLY)
        claims = await tw.sql.fetchval(_CLAIMS) - before
    sheet.add("claims for each start", claims / plan.count, "times", Target("under", 1.5))
    least = -(-plan.count // SLOTS) * seconds
    sheet.add(
        "time over the least possible", (fired.account.lateness[-1] + seconds) / least, "times"
    )
    sheet.add_cpu("many tasks", fired.meter.cpu, plan.count)


def _padded(size: int) -> Maker:
    # Random, so that Postgres cannot compress it.
    text = base64.b64encode(os.urandom(size)).decode()[:size]
    return with_fields(one_off("padded"), lambda number: {"payload": (number, text)})


async def large(site: Site, sheet: Sheet) -> None:
    heavy = Plan(site.options.count(800), job=_padded(LARGE_BYTES), delay=0.5, batch=10)
    quiet = Plan(*paced(site, 100, 5), _padded(0), _OTHER)
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers("padded")
        start = rough_start(tw, [heavy, quiet], more=heavy.count / 150)
        fired = await fire(tw, sheet, "large payloads", heavy, quiet, start=start, within=BRIEFLY)
    sheet.add("the large ones all started after", fired.accounts[0].lateness[-1], "s")
    sheet.add_lateness("another tenant", fired.accounts[1], worst=Target("under", 500))
    sheet.add_cpu("a large fire", fired.meter.cpu, heavy.count)
