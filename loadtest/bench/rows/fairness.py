"""Whether a backlog, a hanging host or a slow task delays anything but itself."""

from loadtest.bench.api import Maker, one_off, sleeping, webhook
from loadtest.bench.firing import NOOP, Fired, Plan, fire
from loadtest.bench.installation import Installation, installed
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.paced import paced
from loadtest.bench.site import Site
from loadtest.bench.stock import STOCK_TENANT, Backlog, snapshot

QUIET_RATE = 100
SLOW_WORKERS, SLOW_SLOTS, SLOW_SECONDS = 4, 8, 0.5

_QUIET_TENANT = "quiet"


async def _stay_prompt(
    tw: Installation,
    sheet: Sheet,
    work: str,
    quiet: dict[str, tuple[str, Maker]],
) -> Fired:
    """Fires each named tenant's jobs at a low rate."""
    count, seconds = paced(tw.site, QUIET_RATE, 8)
    plans = [Plan(count, seconds, job, tenant) for tenant, job in quiet.values()]
    fired = await fire(tw, sheet, work, *plans)
    for name, account in zip(quiet, fired.accounts, strict=True):
        sheet.add_lateness(name, account, worst=Target("under", 2000))
    return fired


async def beside_overdue(site: Site, sheet: Sheet) -> None:
    count = site.options.count(500_000)
    async with installed(site, await snapshot(site, "overdue", count)) as tw:
        backlog = Backlog(tw, count)
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        quiet = {"beside a backlog": (_QUIET_TENANT, one_off(NOOP))}
        fired = await _stay_prompt(tw, sheet, "beside a backlog", quiet)
        account = await backlog.account_for(sheet)
    sheet.add("the backlog's rate", account.running_rate, "fires/s")
    # Otherwise the quiet tenant had the workers to itself for some of the time.
    sheet.add("the backlog at the end", account.missing, "fires", Target("at least", 1))
    beside = account.seen_between(fired.account.timetable.start, fired.account.last_seen)
    sheet.add_cpu("both tenants", fired.meter.cpu, fired.account.fired + beside)


async def beside_no_worker(site: Site, sheet: Sheet) -> None:
    count = site.options.count(500_000)
    async with installed(site, await snapshot(site, "overdue", count)) as tw:
        backlog = Backlog(tw, count)
        await tw.start_nodes()
        await tw.start_workers("other")
        quiet = {
            "no worker, other tenant": (_QUIET_TENANT, one_off("other")),
            "no worker, other task": (STOCK_TENANT, one_off("other")),
        }
        fired = await _stay_prompt(tw, sheet, "beside a task with no worker", quiet)
        await backlog.account_for(sheet)
    sheet.add_cpu("the quiet fires", fired.meter.cpu, sum(a.fired for a in fired.accounts))


async def beside_hanging(site: Site, sheet: Sheet) -> None:
    count, noisy = site.options.count(20_000), "noisy"
    async with installed(site) as tw:
        answering, hanging = await tw.start_receiver()
        await tw.start_nodes()
        # Short enough that slots are freed and taken again while the quiet fires run.
        job = {"target": hanging, "timeout": "5s"}
        await (await tw.api(noisy)).create(range(count), lambda _: job)
        quiet = {
            "hanging host, other tenant": (_QUIET_TENANT, webhook(answering)),
            "hanging host, other host": (noisy, webhook(answering)),
        }
        fired = await _stay_prompt(tw, sheet, "beside a hanging host", quiet)
        sheet.tally(count, max(0, count - await tw.stored_fires(noisy)), 0)
    sheet.add_cpu("the quiet fires", fired.meter.cpu, sum(a.fired for a in fired.accounts))


async def slow_tasks(site: Site, sheet: Sheet) -> None:
    slots = SLOW_WORKERS * SLOW_SLOTS
    # Packs are sized by the queue's rate, so slow fires straight after quick ones are hard.
    quick = Plan(site.options.count(2000), job=sleeping(0))
    sheet.note(f"{SLOW_WORKERS} workers of concurrency {SLOW_SLOTS}; tasks of {SLOW_SECONDS} s.")
    for packing, setting in (("packed", "true"), ("unpacked", "false")):
        async with installed(site) as tw:
            await tw.start_nodes(pack_fires=setting)
            await tw.start_workers("sleep", count=SLOW_WORKERS, concurrency=SLOW_SLOTS)
            for count, pause in ((slots // 2, 2.0), (slots // 2, 0.001), (slots * 4, 0.001)):
                work = f"{packing}, {count} after {'a pause' if pause > 1 else 'quick ones'}"
                slow = Plan(count, job=sleeping(SLOW_SECONDS), delay=pause)
                _, account = (await fire(tw, sheet, work, quick, slow)).accounts
                share = max(account.by_process) / (count / SLOW_WORKERS)
                name = f"{work}: busiest worker over an even share"
                sheet.add(name, share, "times", Target("at most", 1.5))
                took = account.last_seen - account.first_seen + SLOW_SECONDS
                least = -(-count // slots) * SLOW_SECONDS
                name = f"{work}: time over the least possible"
                sheet.add(name, took / least, "times", Target("at most", 1.5))
