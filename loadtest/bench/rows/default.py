"""What a user gets by default: jobs that are created one by one and run at once, beside Celery."""

import asyncio
import shutil
from collections.abc import Callable

from loadtest.bench.accounting import Timetable, quantile
from loadtest.bench.firing import NOOP, account_for, await_fires, check_history, sleep_until
from loadtest.bench.installation import PROGRAMS, TENANT, Installation, installed
from loadtest.bench.meter import HARNESS, NODES, WORKERS
from loadtest.bench.records import CREATED, READY, Records
from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from loadtest.children import Child
from tickwheel.cli.embedded.ports import free_port

CELERY = "celery"
JOBS = 15_000
SLOTS = 32
LIGHT_RATE, LIGHT_SECONDS = 100, 3

_CELERY_PROGRAM = "loadtest.bench.peers.with_celery"

# Starts a producer, given the first number, the count and the rate.
Produce = Callable[[int, int, int], Child]


async def against_celery(site: Site, sheet: Sheet) -> None:
    sheet.note("In the table of CPU, the producer is part of the harness.")
    sheet.note("At full rate, the time to start includes any backlog that the producer builds up.")
    ours = await _tickwheel(site, sheet)
    if CELERY not in site.options.peers:
        sheet.note("Celery was not run.")
    elif not shutil.which("redis-server"):
        sheet.note("Celery was not run: it needs `redis-server` on the PATH.")
    else:
        sheet.note("Redis is counted as Celery's node. It does not wait for the disk.")
        theirs = await _celery(site, sheet)
        sheet.add("Tickwheel over Celery", ours / theirs, "times", Target("at least", 1))


async def _tickwheel(site: Site, sheet: Sheet) -> float:
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP, concurrency=SLOTS)
        api = await tw.api()

        def produce(*plan: int) -> Child:
            program = f"{PROGRAMS}.producer"
            return tw.spawn(HARNESS, program, api.url, *plan, TICKWHEEL_API_KEY=api.key)

        rate = await _full_then_light(tw, sheet, "Tickwheel", produce)
        # Each of the two producers has made one more job, to warm up.
        await check_history(tw, {TENANT}, 0, tw.take_numbers(0) + 2)
        return rate


async def _celery(site: Site, sheet: Sheet) -> float:
    async with installed(site) as tw:
        port = free_port()
        await tw.spawn(NODES, _CELERY_PROGRAM, "redis", port, site.scratch).logged(
            "Ready to accept"
        )
        count = site.options.workers
        for worker in [tw.spawn(WORKERS, _CELERY_PROGRAM, "work", port) for _ in range(count)]:
            await worker.logged(READY)

        def produce(*plan: int) -> Child:
            return tw.spawn(HARNESS, _CELERY_PROGRAM, "produce", port, *plan)

        return await _full_then_light(tw, sheet, "Celery", produce)


async def _full_then_light(tw: Installation, sheet: Sheet, name: str, produce: Produce) -> float:
    """Gives the sustained rate: the jobs, over the time from the first create to the last start."""
    options = tw.site.options
    rate = await _measure(tw, sheet, f"{name} at full rate", produce, options.count(JOBS), 0)
    # Second, since so short a run would otherwise time the opening of connections.
    light = round(LIGHT_RATE * options.seconds(LIGHT_SECONDS))
    await _measure(tw, sheet, f"{name} at {LIGHT_RATE}/s", produce, light, LIGHT_RATE)
    return rate


async def _measure(
    tw: Installation, sheet: Sheet, work: str, produce: Produce, count: int, rate: int
) -> float:
    created, started = Records(tw.site.scratch, CREATED), Records(tw.site.scratch)
    first = tw.take_numbers(count)
    timetable = Timetable(first, count, float(await produce(first, count, rate).logged(READY)))
    await sleep_until(tw, timetable.start)
    async with tw.metered(work) as meter:
        await await_fires(tw, work, created, count)
        await await_fires(tw, work, started, count)
        await asyncio.sleep(0.1)  # the last runs are still being written to history
    await tw.stop(HARNESS)
    (account,) = await account_for(sheet, started, [timetable])
    if not rate:
        sheet.add(f"{work}: sustained", account.rate, "jobs/s")
        sheet.add(f"{work}: CPU a job, producer too", sum(meter.cpu.values()) / count * 1e6, "µs")
    creations, starts = _times(created), _times(started)
    waits = sorted(starts[number] - at for number, at in creations.items())
    for label, share in (("median", 0.5), ("p99", 0.99)):
        sheet.add(f"{work}: {label} from create to start", quantile(waits, share) * 1000, "ms")
    sheet.add_cpu(work, meter.cpu, count)
    return account.rate


def _times(records: Records) -> dict[float, float]:
    """By number, when it was first noted."""
    return dict(sorted(records.pairs(), reverse=True))
