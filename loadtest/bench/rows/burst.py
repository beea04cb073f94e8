"""Many fires due at one instant: against the peers, by cron, as webhooks, and on more nodes."""

import math
import time
from typing import NamedTuple

from loadtest.bench.accounting import Timetable
from loadtest.bench.api import Job, moment, webhook
from loadtest.bench.firing import (
    BURST,
    NOOP,
    Plan,
    account_for,
    await_fires,
    burst,
    earliest_start,
    fire,
    fresh_burst,
    sleep_until,
)
from loadtest.bench.installation import PROGRAMS, Installation, installed
from loadtest.bench.meter import HARNESS, NODES, POSTGRES, WORKERS
from loadtest.bench.peers.program import DUE
from loadtest.bench.records import READY, Records
from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from tickwheel.actors.scheduler.settler import LEAD


class Peer(NamedTuple):
    name: str
    jobs: int
    workers: int
    sizes: dict[int, str]  # what to try, and how to call it
    load_rate: int  # jobs stored a second, roughly


PEERS = {
    "pgqueuer": Peer("PgQueuer", BURST, 2, {n: f"batches of {n}" for n in (500, 2000)}, 25_000),
    "procrastinate": Peer("Procrastinate", 3000, 2, {30: "concurrency 30"}, 5000),
    "apscheduler": Peer("APScheduler", 1500, 1, {0: "one process"}, 600),
}
ZONES = (
    "UTC",
    "America/New_York",
    "America/Los_Angeles",
    "America/Sao_Paulo",
    "Europe/London",
    "Europe/Berlin",
    "Africa/Cairo",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "Asia/Tokyo",
    "Australia/Lord_Howe",
    "Pacific/Auckland",
)


async def against_peers(site: Site, sheet: Sheet) -> None:
    ours = (await fresh_burst(site, sheet, "Tickwheel")).account.rate
    for package, peer in PEERS.items():
        if package not in site.options.peers:
            sheet.note(f"{peer.name} was not run.")
            continue
        best = max([await _peer_burst(site, sheet, package, size) for size in peer.sizes])
        target = Target("at least", 1.4) if package == "pgqueuer" else None
        sheet.add(f"Tickwheel over {peer.name}'s best", ours / best, "times", target)


async def _peer_burst(site: Site, sheet: Sheet, package: str, size: int) -> float:
    peer, program = PEERS[package], f"loadtest.bench.peers.with_{package}"
    work, count = f"{peer.name}, {peer.sizes[size]}", site.options.count(peer.jobs)
    if peer.jobs < BURST:
        sheet.note(f"{peer.name} gets only {count:,} jobs, to bound its time.")
    async with installed(site) as tw:
        site.status(f"creating {count:,} jobs in {peer.name}")
        allowance = (count / peer.load_rate + 1) * site.margin
        start = float(await tw.spawn(HARNESS, program, "load", count, allowance).logged(DUE))
        await tw.stop(HARNESS)
        await tw.sql.execute("ANALYZE")
        for worker in [tw.spawn(WORKERS, program, "work", size) for _ in range(peer.workers)]:
            await worker.logged(READY)
        return await _reference(tw, sheet, work, Timetable(0, count, start))


async def _reference(tw: Installation, sheet: Sheet, work: str, timetable: Timetable) -> float:
    """The rate of work that is not Tickwheel's, measured as Tickwheel's is."""
    records = Records(tw.site.scratch)
    await sleep_until(tw, timetable.start)
    async with tw.metered(work) as meter:
        await await_fires(tw, work, records, timetable.count)
    (account,) = await account_for(sheet, records, [timetable])
    sheet.add_burst(work, account, meter.cpu)
    return account.rate


def _minutely(number: int, due: float) -> Job:
    zone = ZONES[number % len(ZONES)]
    schedule = {"cron": "* * * * *", "timezone": zone, "startAt": moment(due - 1)}
    return {"type": "minutely", "payload": (number, due), "schedule": schedule}


async def cron(site: Site, sheet: Sheet) -> None:
    plan = Plan(site.options.count(100_000), job=_minutely)
    one_off = None
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP, "minutely")
        # Jobs that recur have had their heads for a minute. These get the seconds that matter.
        ready = await earliest_start(tw, [plan]) + LEAD * min(1, site.options.scale)
        # The burst to compare with fills the wait for a whole minute, if it is likely to fit.
        if _next_minute(ready) - ready > 1.5 * (ready - time.time()):
            started = time.time()
            one_off = await burst(tw, sheet, "one-off")
            ready += time.time() - started
        fired = await fire(tw, sheet, "cron", plan, start=_next_minute(ready))
    one_off = one_off or await fresh_burst(site, sheet, "one-off")
    sheet.note(f"The CPU leaves out what is prepared in the {LEAD:g} s before the minute.")
    sheet.add_burst("cron", fired.account, fired.meter.cpu)
    sheet.add("cron: all started after", fired.account.lateness[-1], "s", Target("under", 8))
    ratio = fired.account.rate / one_off.account.rate
    sheet.add("cron over one-off", ratio, "times", Target("at least", 0.5))


def _next_minute(after: float) -> float:
    # `startAt` is a second before the minute, and must not have passed when a job is created.
    return math.ceil((after + 1) / 60) * 60.0


async def webhooks(site: Site, sheet: Sheet) -> None:
    count = site.options.count(20_000)
    async with installed(site) as tw:
        url, _ = await tw.start_receiver()
        first = tw.take_numbers(count)
        client = tw.spawn(WORKERS, f"{PROGRAMS}.bare_client", url, first, count)
        timetable = Timetable(first, count, float(await client.logged(READY)))
        bare = await _reference(tw, sheet, "bare aiohttp", timetable)
        await tw.stop(WORKERS)
        # A node is one process, which also schedules. It takes two to use both cores.
        for work, nodes in (("one node", 1), ("two nodes", 2)):
            await tw.stop(NODES)
            await tw.start_nodes(nodes)
            fired = await fire(tw, sheet, work, Plan(count, job=webhook(url)))
            sheet.add_burst(work, fired.account, fired.meter.cpu)
            ratio = fired.account.rate / bare
            sheet.add(f"{work} over bare aiohttp", ratio, "times", Target("at least", 0.6))


async def nodes(site: Site, sheet: Sheet) -> None:
    one = await fresh_burst(site, sheet, "1 node")
    for count in (2, 4):
        more = await fresh_burst(site, sheet, f"{count} nodes", count)
        ratio = more.meter.total / one.meter.total
        sheet.add(f"CPU per fire, {count} nodes over 1", ratio, "times", Target("at most", 1.25))
    if spent := more.meter.cpu[POSTGRES]:
        sheet.add("one core of Postgres carries, at 4 nodes", more.account.fired / spent, "fires/s")
        sheet.note("What a core of Postgres carries is worked out from its CPU per fire.")
