"""Schedules fires, waits for them under the meter, and accounts for each."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from loadtest.bench.accounting import Account, Timetable
from loadtest.bench.api import BATCH, BATCH_CLIENTS, Job, Maker, concurrently, moment, one_off
from loadtest.bench.installation import TENANT, Installation, installed
from loadtest.bench.meter import Meter
from loadtest.bench.records import Records
from loadtest.bench.results import Sheet
from loadtest.bench.site import Site
from loadtest.children import RunFailed

BURST = 50_000
NOOP = "noop"
YEAR = 365 * 86_400
# Fires count as missing once none has been seen for this long, which is more than two leases.
PATIENCE = 35.0
# A row whose work should take seconds fails this long after its last fire was due.
BRIEFLY = 20.0

_POLL_SECONDS = 0.1
_SAMPLE = "sample"
_TENANTS_AT_ONCE = 32


class Overrun(Exception):
    """Fires fell due before all were created, so the run says nothing and is repeated."""


@dataclass(frozen=True)
class Plan:
    """`count` fires, due evenly over `seconds`, beginning `delay` after the common start."""

    count: int
    seconds: float = 0.0
    job: Maker = one_off(NOOP)
    tenant: str = TENANT
    delay: float = 0.0
    tenants: int = 1  # so many share the fires, in turn
    batch: int = BATCH  # jobs in a request

    @property
    def tenant_names(self) -> list[str]:
        return [self.tenant, *(f"{self.tenant}-{n}" for n in range(1, self.tenants))]


class Fired(NamedTuple):
    accounts: list[Account]
    meter: Meter

    @property
    def account(self) -> Account:
        (only,) = self.accounts
        return only


async def earliest_start(tw: Installation, plans: Sequence[Plan]) -> float:
    """When the plans' jobs will have been created, judged by creating a sample for next year."""
    api, seconds = await tw.api(_SAMPLE), 0.0
    for plan in plans:
        await tw.api(plan.tenant)
        sample = min(plan.count, BATCH * BATCH_CLIENTS * (1 if plan.count <= 2 * BURST else 5))
        job = _sample_job(plan)
        # The node's first request is slow, and would spoil the estimate.
        await api.create(range(1), job)
        took = await api.create(range(sample), job)
        seconds += took * plan.count / sample
    return time.time() + (seconds + 0.4) * tw.site.margin


def rough_start(tw: Installation, plans: Sequence[Plan], more: float = 0.0) -> float:
    """The same by rule of thumb, for jobs that a sample cannot stand for."""
    seconds = sum(plan.count / 8000 + plan.tenants / 500 for plan in plans)
    return time.time() + (seconds + more + 0.5) * tw.site.margin


def _sample_job(plan: Plan) -> Callable[[int], Job]:
    later = time.time() + YEAR
    # A second tenant in the measured task's queue would change how its slots are dealt out.
    task = {} if "target" in plan.job(0, later) else {"type": _SAMPLE}
    return lambda number: plan.job(number, later) | task


async def schedule(tw: Installation, plans: Sequence[Plan], start: float) -> list[Timetable]:
    return [await _schedule(tw, plan, start) for plan in plans]


async def _schedule(tw: Installation, plan: Plan, start: float) -> Timetable:
    tw.site.status(f"creating {plan.count:,} jobs")
    first, apis = tw.take_numbers(plan.count), await tw.apis(plan.tenant_names)
    timetable = Timetable(first, plan.count, start + plan.delay, plan.seconds)

    def job(number: int) -> Job:
        return plan.job(number, timetable.due(number - first))

    async def create(turn: int) -> None:
        numbers = range(first + turn, first + plan.count, plan.tenants)
        await apis[turn].create(numbers, job, plan.batch)

    await concurrently(_TENANTS_AT_ONCE, create, range(plan.tenants))
    return timetable


async def sleep_until(tw: Installation, start: float) -> None:
    """Returns just in time to start the meter."""
    if (spare := start - 0.05 - time.time()) < 0:
        raise Overrun
    tw.site.status(f"waiting {spare:.0f} s for the due time")
    await asyncio.sleep(spare)


async def await_fires(
    tw: Installation, work: str, records: Records, expected: int, until: float = math.inf
) -> None:
    """Returns when there are that many records, none has come for a long time, or time is up."""
    count, progressed = 0, time.monotonic()
    while count < expected and time.monotonic() - progressed < PATIENCE and time.time() < until:
        await asyncio.sleep(_POLL_SECONDS)
        tw.check()
        if (now := records.count()) > count:
            count, progressed = now, time.monotonic()
            tw.site.status(f"{work}: {count:,} of {expected:,}")


async def account_for(
    sheet: Sheet, records: Records, timetables: Sequence[Timetable]
) -> list[Account]:
    """Fails the run for a fire that is missing."""
    while True:
        count, values = records.count(), records.by_process()
        accounts = [Account(timetable, values) for timetable in timetables]
        # Repeats may have made up the count while other fires are still on their way.
        if not (any(a.missing for a in accounts) and any(a.repeated for a in accounts)):
            break
        deadline = time.monotonic() + PATIENCE
        while records.count() == count and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(1)
        if records.count() == count:
            break
    for account in accounts:
        sheet.tally_account(account)
    return accounts


async def check_history(tw: Installation, tenants: set[str], start: float, fires: int) -> None:
    query = """
        SELECT count(*) FROM tickwheel.job_runs
        WHERE tenant = ANY($1) AND finished_at >= $2 AND scheduled_for >= $2
          AND status = 'SUCCEEDED'
    """
    deadline = time.monotonic() + PATIENCE
    while (runs := await tw.sql.fetchval(query, tenants, moment(start - 0.001))) < fires:
        if time.monotonic() > deadline:
            raise RunFailed(f"history has only {runs:,} of {fires:,} runs")
        await asyncio.sleep(_POLL_SECONDS)


async def fire(
    tw: Installation,
    sheet: Sheet,
    work: str,
    *plans: Plan,
    start: float | None = None,
    within: float = math.inf,
) -> Fired:
    """Fires are missing if they have not come `within` seconds after the last was due."""
    start = start or await earliest_start(tw, plans)
    records, count = Records(tw.site.scratch), sum(plan.count for plan in plans)
    timetables = await schedule(tw, plans, start)
    await sleep_until(tw, start)
    async with tw.metered(work) as meter:
        last_due = start + max(plan.delay + plan.seconds for plan in plans)
        await await_fires(tw, work, records, count, last_due + within)
        # The last runs are still being written to history.
        await asyncio.sleep(_POLL_SECONDS)
    accounts = await account_for(sheet, records, timetables)
    await check_history(tw, {name for plan in plans for name in plan.tenant_names}, start, count)
    return Fired(accounts, meter)


async def fire_briefly(tw: Installation, sheet: Sheet, work: str, *plans: Plan) -> Fired:
    """Begins soon and gives up soon, for rows that test whether work stops."""
    return await fire(tw, sheet, work, *plans, start=rough_start(tw, plans), within=BRIEFLY)


async def burst(tw: Installation, sheet: Sheet, work: str) -> Fired:
    """No-op tasks, all due at one instant."""
    fired = await fire(tw, sheet, work, Plan(tw.site.options.count(BURST)))
    sheet.add_burst(work, fired.account, fired.meter.cpu)
    return fired


async def fresh_burst(site: Site, sheet: Sheet, work: str, nodes: int = 1) -> Fired:
    async with installed(site) as tw:
        await tw.start_nodes(nodes)
        await tw.start_workers(NOOP)
        return await burst(tw, sheet, work)
