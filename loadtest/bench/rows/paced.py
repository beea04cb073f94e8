"""Fires at an even rate: a heavy one, a light one, none at all, and two for a long time."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import median

import asyncpg

from loadtest.bench.accounting import Timetable, quantile
from loadtest.bench.api import one_off
from loadtest.bench.firing import (
    BRIEFLY,
    NOOP,
    Plan,
    account_for,
    await_fires,
    check_history,
    fire,
    sleep_until,
)
from loadtest.bench.installation import TENANT, Installation, installed
from loadtest.bench.meter import POSTGRES, megabytes, peak_megabytes
from loadtest.bench.records import Records
from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from loadtest.bench.stock import snapshot

NODE_MEMORY = Target("under", 300)

# The jobs of a long row are created this many seconds before they are due.
_AHEAD = 3.0
_SAMPLES = 100
_TABLES = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'tickwheel'::regnamespace AND relkind = 'r'
"""


def paced(site: Site, rate: int, seconds: float) -> tuple[int, float]:
    """A count and a duration."""
    return site.options.count(rate * seconds), site.options.seconds(seconds)


async def steady(site: Site, sheet: Sheet) -> None:
    async with installed(site, await _future(site)) as tw:
        await _at_rate(tw, sheet, 10_000, 60, p99_under_ms=250)
    sheet.note("No run's p99 should be over 500 ms: see the range.")


async def light(site: Site, sheet: Sheet) -> None:
    async with installed(site) as tw:
        await _at_rate(tw, sheet, 1000, 15, p99_under_ms=100)


async def _future(site: Site) -> str:
    return await snapshot(site, "future", site.options.count(1_000_000))


async def _at_rate(
    tw: Installation, sheet: Sheet, rate: int, seconds: float, p99_under_ms: float
) -> None:
    plan = Plan(*paced(tw.site, rate, seconds))
    work = f"{plan.count / plan.seconds:,.0f} fires/s"
    await tw.start_nodes()
    await tw.start_workers(NOOP)
    fired = await fire(tw, sheet, work, plan)
    sheet.add("rate", fired.account.rate, "fires/s")
    sheet.add_lateness(work, fired.account, p99=Target("under", p99_under_ms))
    # A backlog shows as lateness: at an even rate, each second of it is a second's fires.
    first, *_, last = (quantile(part, 0.5) for part in fired.account.lateness_by_part(5))
    growth = (last - first) * 1000
    sheet.add("median lateness, last fifth less first", growth, "ms", Target("under", 250))
    sheet.add("node's peak memory", peak_megabytes(tw.node.pid), "MB", NODE_MEMORY)
    sheet.add_cpu(work, fired.meter.cpu, plan.count)


async def idle(site: Site, sheet: Sheet) -> None:
    async with installed(site, await _future(site)) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await stay_idle(tw, sheet, 10, Target("under", 3))


async def stay_idle(tw: Installation, sheet: Sheet, seconds: float, target: Target) -> None:
    await asyncio.sleep(2)  # the end of start-up
    async with tw.metered("idle") as meter:
        await asyncio.sleep(tw.site.options.seconds(seconds))
    tw.check()
    sheet.add_idle(meter, target)


async def soak(site: Site, sheet: Sheet) -> None:
    count, seconds = paced(site, 3000, 1200)
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await tw.api()
        await _freeze_statistics(tw)
        records = Records(site.scratch)
        timetable = Timetable(tw.take_numbers(count), count, time.time() + _AHEAD, seconds)
        async with asyncio.TaskGroup() as group:
            feeding = group.create_task(_feed(tw, timetable))
            await sleep_until(tw, timetable.start)
            async with tw.metered("soak") as meter:
                watching = group.create_task(_watch(tw, timetable))
                await await_fires(tw, "soak", records, count)
        (account,) = await account_for(sheet, records, [timetable])
        await check_history(tw, {TENANT}, timetable.start, count)

    sheet.note("Jobs are created as the soak goes, and the CPU per fire includes that.")
    sheet.note("The tables are analysed only twice: when they are empty, and at half-time.")
    sheet.add("jobs were stored ahead by at least", feeding.result(), "s", Target("at least", 0))
    sheet.add_lateness("soak", account)
    sheet.add_cpu("soak", meter.cpu, count)
    for half, lateness in zip(("first", "second"), account.lateness_by_part(2), strict=True):
        p99 = quantile(lateness, 0.99) * 1000
        sheet.add(f"p99 lateness, {half} half", p99, "ms", Target("under", 2000))
    least = Target("at least", round(0.95 * count / seconds))
    sheet.add("rate in the slowest tenth", min(account.rate_by_part(10)), "fires/s", least)
    fifth = _SAMPLES // 5
    for name, most in (("node's memory", 1.1), ("hot table's size", 1.5)):
        sizes = watching.result()[name]
        early, late = median(sizes[fifth : 2 * fifth]), median(sizes[-fifth:])
        sheet.add(f"{name}, second fifth", early, "MB")
        sheet.add(f"{name}, last fifth", late, "MB")
        sheet.add(f"{name}, last fifth over second", late / early, "times", Target("at most", most))


async def backup(site: Site, sheet: Sheet) -> None:
    count, seconds = paced(site, 1000, 600)
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await tw.api()
        records = Records(site.scratch)
        timetable = Timetable(tw.take_numbers(count), count, time.time() + _AHEAD, seconds)
        async with _as_pg_dump(site), asyncio.TaskGroup() as group:
            group.create_task(_feed(tw, timetable))
            metering = group.create_task(_meter_ends(tw, sheet, timetable))
            await await_fires(tw, "backup", records, count, timetable.due(count) + BRIEFLY)
            (account,) = await account_for(sheet, records, [timetable])
        await check_history(tw, {TENANT}, timetable.start, count)

    sheet.note("Jobs are created as the row goes, and the CPU per fire includes that.")
    sheet.add_lateness("backup", account)
    first, *_, last = (quantile(part, 0.99) * 1000 for part in account.lateness_by_part(10))
    sheet.add("p99 lateness, first tenth", first, "ms")
    sheet.add("p99 lateness, last tenth", last, "ms", Target("under", 2000))
    for tenth, spent in metering.result().items():
        sheet.add(f"Postgres's CPU per fire, {tenth}", spent / (count / 10) * 1e6, "µs")


@asynccontextmanager
async def _as_pg_dump(site: Site) -> AsyncIterator[None]:
    """Holds what pg_dump does: one view of the database, and a light lock on each table."""
    connection = await asyncpg.connect(site.database_url)
    try:
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            for (table,) in await connection.fetch(_TABLES):
                await connection.execute(f"LOCK TABLE {table} IN ACCESS SHARE MODE")
            yield
    finally:
        connection.terminate()


async def _meter_ends(tw: Installation, sheet: Sheet, timetable: Timetable) -> dict[str, float]:
    """Gives Postgres's CPU seconds in the first tenth and in the last."""
    spent, length = {}, timetable.seconds / 10
    for tenth, place in (("first tenth", 0), ("last tenth", 9)):
        await asyncio.sleep(timetable.start + place * length - time.time())
        async with tw.metered(tenth) as meter:
            await asyncio.sleep(length)
        sheet.add_cpu(tenth, meter.cpu, timetable.count // 10)
        spent[tenth] = meter.cpu[POSTGRES]
    return spent


async def _feed(tw: Installation, timetable: Timetable) -> float:
    """Gives the least time by which a job was stored before it was due."""
    api, job = await tw.api(), one_off(NOOP)
    indexes, step, least = range(timetable.count), 500, _AHEAD
    for index in indexes[::step]:
        await asyncio.sleep(timetable.due(index) - _AHEAD - time.time())
        await api.create(
            indexes[index : index + step], lambda n: job(timetable.first + n, timetable.due(n))
        )
        least = min(least, timetable.due(index) - time.time())
    return least


async def _watch(tw: Installation, timetable: Timetable) -> dict[str, list[float]]:
    memory, table = [], []
    for sample in range(_SAMPLES):
        await asyncio.sleep(timetable.start + timetable.seconds * sample / _SAMPLES - time.time())
        memory.append(megabytes(tw.node.pid))
        table.append(
            await tw.sql.fetchval("SELECT pg_total_relation_size('tickwheel.fires')") / 1e6
        )
        if sample == _SAMPLES // 2:
            await tw.sql.execute("ANALYZE")
    return {"node's memory": memory, "hot table's size": table}


async def _freeze_statistics(tw: Installation) -> None:
    for (table,) in await tw.sql.fetch(_TABLES):
        await tw.sql.execute(f"ALTER TABLE {table} SET (autovacuum_analyze_threshold = 2000000000)")
    await tw.sql.execute("ANALYZE")
