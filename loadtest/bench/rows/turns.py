"""Fires that go in an order: by `overlap: queue`, and by priority."""

import time

from msgspec import json

from loadtest.bench.api import moment, one_off, with_fields
from loadtest.bench.firing import BRIEFLY, NOOP, Plan, await_fires, fire_briefly
from loadtest.bench.installation import Installation, installed
from loadtest.bench.meter import POSTGRES
from loadtest.bench.records import Records
from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from loadtest.bench.stock import STOCK_TENANT, Backlog, snapshot
from loadtest.children import RunFailed

_DAY = 86_400
_RUNS = "SELECT scheduled_for FROM tickwheel.job_runs WHERE job_id = $1 ORDER BY started_at"


async def backfill(site: Site, sheet: Sheet) -> None:
    few = site.options.capped(1000)
    sheet.note(f"The first {few // 2:,} fires of each are measured, while most still wait.")
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        short, long = [await _backfill(tw, sheet, count, few // 2) for count in (few, 10 * few)]
    if short:
        sheet.add(
            "Postgres per fire, long over short", long / short, "times", Target("at most", 1.5)
        )


async def _backfill(tw: Installation, sheet: Sheet, count: int, measured: int) -> float:
    """Gives Postgres's CPU seconds for each fire."""
    api, work, records = await tw.api(), f"backfill of {count:,}", Records(tw.site.scratch)
    job = {"type": NOOP, "payload": 0, "schedule": {"every": "1d"}, "overlap": "queue"}
    job_id = json.decode(await api.call("/v1/jobs", job | {"paused": True}))["jobId"]
    path, end = f"/v1/jobs/{job_id}", time.time() - _DAY / 2
    span = {"startTime": moment(end - count * _DAY), "endTime": moment(end)}
    await api.call(f"{path}/backfill", span)
    await api.call(f"{path}/resume", {})
    async with tw.metered(work) as meter:
        await await_fires(tw, work, records, measured, time.time() + BRIEFLY)
    fired = records.count()
    await api.call(f"{path}/pause", {})
    sheet.tally(measured, max(0, measured - fired), 0)
    if (order := [row[0] for row in await tw.sql.fetch(_RUNS, job_id)]) != sorted(order):
        raise RunFailed(f"the {work} ran out of order")
    sheet.add(f"{work}: rate", fired / meter.seconds, "fires/s")
    sheet.add(f"{work}: Postgres per fire", meter.cpu[POSTGRES] / fired * 1000, "ms")
    sheet.add_cpu(work, meter.cpu, fired)
    return meter.cpu[POSTGRES] / fired


async def urgent(site: Site, sheet: Sheet) -> None:
    count = site.options.count(100_000)
    plans = {
        name: Plan(20, 1, with_fields(one_off(task), lambda _: {"priority": 10}), STOCK_TENANT)
        for name, task in (("urgent, same task", NOOP), ("urgent, other task", "other"))
    }
    sheet.note("The others end at once, so a slot comes free all the time.")
    async with installed(site, await snapshot(site, "overdue", count)) as tw:
        backlog = Backlog(tw, count)
        await tw.start_nodes()
        await tw.start_workers(NOOP, "other", count=1, concurrency=32)
        fired = await fire_briefly(tw, sheet, "urgent", *plans.values())
        others = await backlog.account_for(sheet)
    for name, account in zip(plans, fired.accounts, strict=True):
        sheet.add_lateness(name, account, worst=Target("under", 500))
    # Otherwise there was nothing left to overtake.
    sheet.add("the backlog at the end", others.missing, "fires", Target("at least", 1))
