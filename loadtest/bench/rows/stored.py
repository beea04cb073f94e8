"""Storing jobs, and what ten times as many of them do to a node."""

import time
from statistics import median

from loadtest.bench.api import concurrently, one_off
from loadtest.bench.filling import name_and_fail_jobs
from loadtest.bench.firing import BURST, NOOP, YEAR, await_fires, burst
from loadtest.bench.installation import TENANT, Installation, installed
from loadtest.bench.meter import peak_megabytes
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.paced import NODE_MEMORY
from loadtest.bench.site import Site
from loadtest.bench.stock import LABEL, STOCK_TENANT, Backlog, Kind, snapshot
from loadtest.children import RunFailed

CLIENTS = 64

_REQUESTS = 21
_READS = {
    "get a job": "/v1/jobs/{id}",
    "list jobs": "/v1/jobs",
    "jobs by status": "/v1/jobs?status={status}",
    "jobs by a status that none has": "/v1/jobs?status=FAILED",
    "jobs by label": f"/v1/jobs?label={LABEL}",
    "list runs": "/v1/runs",
    "runs by a status that none has": "/v1/runs?status=FAILED",
    "stats": "/v1/stats",
}
# What the stock is like decides which of these match every job, and which match none.
_LISTS = {
    "by due time": "order=nextRunAt",
    "by due time, with a label": f"order=nextRunAt&label={LABEL}",
    "by due time, with a name that none has": "order=nextRunAt&nameContains=nothing",
    "waiting": "waiting=true",
    "waiting for a limit that none has": "waiting=true&limitName=nothing",
    "not waiting": "waiting=false",
    "failing": "failing=true",
    "failing, of a task that none has": "failing=true&type=nothing",
    "under a limit that none has": "limitName=nothing",
    "a part of many names": "nameContains=ORDER",
    "a part of no name": "nameContains=nothing",
}
_PAGES = 5


async def create(site: Site, sheet: Sheet) -> None:
    singles, batched = site.options.count(10_000), site.options.count(60_000)
    job, due = one_off(NOOP), time.time() + YEAR
    async with installed(site) as tw:
        await tw.start_nodes()
        api = await tw.api()
        async with tw.metered("creating singly") as meter:
            took = await concurrently(
                CLIENTS, lambda number: api.call("/v1/jobs", job(number, due)), range(singles)
            )
        name = f"singly, from {CLIENTS} clients"
        sheet.add(name, singles / took, "jobs/s", Target("at least", 2000))
        sheet.add_cpu("a job created singly", meter.cpu, singles)
        async with tw.metered("creating in batches") as meter:
            took = await api.create(range(batched), lambda number: job(number, due))
        sheet.add("in batches", batched / took, "jobs/s", Target("at least", 15_000))
        sheet.add_cpu("a job created in a batch", meter.cpu, batched)
        if (stored := await tw.stored_fires(TENANT)) != singles + batched:
            raise RunFailed(f"{singles + batched:,} jobs were acknowledged, and {stored:,} stored")


async def growth(site: Site, sheet: Sheet) -> None:
    await _compare(site, sheet, "finished")


async def overdue(site: Site, sheet: Sheet) -> None:
    await _compare(site, sheet, "overdue")


async def _compare(site: Site, sheet: Sheet, kind: Kind) -> None:
    few = site.options.count(100_000)
    few_times, few_rate = await _measure(site, sheet, kind, few)
    many_times, many_rate = await _measure(site, sheet, kind, 10 * few, lists_too=True)
    within = Target("at most", 1.5)
    sheet.add("slowdown: fire rate", few_rate / many_rate, "times", within)
    for name, took in many_times.items():
        sheet.add(f"slowdown: {name}", took / few_times[name], "times", within)


async def _measure(
    site: Site, sheet: Sheet, kind: Kind, count: int, *, lists_too: bool = False
) -> tuple[dict[str, float], float]:
    """The seconds that things take, and the fire rate."""
    work = f"{count:,} {kind}"
    async with installed(site, await snapshot(site, kind, count)) as tw:
        times = {"start-up": await tw.start_nodes()}
        times |= await _read_times(tw, work, "SCHEDULED" if kind == "overdue" else "SUCCEEDED")
        for name, took in times.items():
            sheet.add(f"{work}: {name}", took * 1000, "ms")
        if kind == "overdue":
            rate = await _drain_rate(tw, sheet, work, count)
        else:
            await tw.start_workers(NOOP)
            rate = (await burst(tw, sheet, work)).account.rate
        sheet.add(f"{work}: node's peak memory", peak_megabytes(tw.node.pid), "MB", NODE_MEMORY)
        if lists_too:
            await _time_lists(tw, sheet, work, count)
    return times, rate


async def _time_lists(tw: Installation, sheet: Sheet, work: str, count: int) -> None:
    """The slowest of each list's first pages, also for a tenant whose jobs are due after these."""
    await name_and_fail_jobs(tw.sql, STOCK_TENANT, count // 5)
    job, due, neighbour = one_off(NOOP), time.time() + YEAR, await tw.api()
    await neighbour.create(range(count // 100), lambda number: job(number, due))
    for whose, api in {"own": await tw.api(STOCK_TENANT), "another's": neighbour}.items():
        for name, query in _LISTS.items():
            cursor, slowest = "", 0.0
            for _ in range(_PAGES):
                started = time.perf_counter()
                cursor = (await api.get(f"/v1/jobs?{query}&cursor={cursor}"))["nextCursor"] or ""
                slowest = max(slowest, time.perf_counter() - started)
            sheet.add(f"{work}, {whose}: {name}", slowest * 1000, "ms", Target("under", 200))


async def _read_times(tw: Installation, work: str, status: str) -> dict[str, float]:
    api = await tw.api(STOCK_TENANT)
    jobs = (await api.get(f"/v1/jobs?label={LABEL}&limit={_REQUESTS}"))["items"]
    times: dict[str, list[float]] = {name: [] for name in _READS}
    async with tw.metered(f"reading {work}"):
        # In turns, so that a disturbance touches a few requests of each kind, not all of one.
        for turn in range(_REQUESTS):
            for name, path in _READS.items():
                started = time.perf_counter()
                await api.call(path.format(id=jobs[turn % len(jobs)]["jobId"], status=status))
                times[name].append(time.perf_counter() - started)
    return {name: median(values) for name, values in times.items()}


async def _drain_rate(tw: Installation, sheet: Sheet, work: str, count: int) -> float:
    backlog = Backlog(tw, count)
    await tw.start_workers(NOOP)
    async with tw.metered(work) as meter:
        before = backlog.records.count()
        await await_fires(tw, work, backlog.records, tw.site.options.count(BURST))
    fired = backlog.records.count() - before
    rate = (await backlog.account_for(sheet)).running_rate
    sheet.add(f"{work}: rate", rate, "fires/s")
    if fired:
        sheet.add_cpu(work, meter.cpu, fired)
    return rate
