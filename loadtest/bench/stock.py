"""Large installations, built once and kept as snapshots that each run copies.

A snapshot's name has its kind, its number of jobs and a digest of the schema.
"""

import hashlib
import time
from typing import Literal

from loadtest.bench.accounting import Account, Timetable
from loadtest.bench.api import Job, moment
from loadtest.bench.filling import (
    add_jobs,
    add_limits,
    name_and_fail_jobs,
    turn_into_dead_letters,
)
from loadtest.bench.firing import NOOP, YEAR, account_for, await_fires, check_history
from loadtest.bench.installation import Installation, installed
from loadtest.bench.meter import WORKERS
from loadtest.bench.records import STOCK, Records
from loadtest.bench.results import Sheet
from loadtest.bench.site import Site
from tickwheel.config.settings import Settings
from tickwheel.store.database import Database
from tickwheel.store.migrate import migrate, migrations

STOCK_TENANT = "stock"
LABEL = "team:a"

# Jobs due in a year or later, jobs that are due and have not run, and jobs with a run each.
# `keyed` ones have a key each, and so a lane each. An `incident` has some of everything.
Kind = Literal["future", "overdue", "finished", "keyed_future", "keyed_overdue", "incident"]

LIMIT = "customers"
_SCHEMA = hashlib.sha256(repr(sorted(migrations().items())).encode()).hexdigest()[:8]


def stock_timetable(count: int) -> Timetable:
    """Stock jobs carry negative numbers, by which a worker tells them from those measured."""
    return Timetable(-count, count, start=0)


class Backlog:
    """A snapshot's overdue fires, of which a run gets through only some."""

    def __init__(self, tw: Installation, count: int) -> None:
        self.records = Records(tw.site.scratch, STOCK)
        self._tw, self._count = tw, count

    async def account_for(self, sheet: Sheet) -> Account:
        """Stops the workers. Then each fire must have run, or still be stored."""
        await self._tw.stop(WORKERS)
        account = Account(stock_timetable(self._count), self.records.by_process())
        waiting = await self._tw.stored_fires(STOCK_TENANT)
        sheet.tally(self._count, max(0, account.missing - waiting), account.repeated)
        return account


async def snapshot(site: Site, kind: Kind, count: int) -> str:
    name = _name(kind, count)
    if name not in await site.databases():
        started = time.monotonic()
        maker = {"finished": _finish, "incident": _stage_incident}.get(kind)
        await (maker(site, count) if maker else _create(site, kind, count))
        await site.keep_database(name)
        site.show(f"Stored {count:,} {kind} jobs in {time.monotonic() - started:.0f} s.")
    return name


def _name(kind: Kind, count: int) -> str:
    return f"stock_{kind}_{count}_{_SCHEMA}"


async def _create(site: Site, kind: Kind, count: int) -> None:
    """Tops up the largest snapshot that is smaller, and drops those of other schemas."""
    stored = 0
    for name in await site.databases():
        if name.startswith("stock_"):
            its_kind, its_count, schema = name.removeprefix("stock_").rsplit("_", 2)
            if schema != _SCHEMA:
                await site.drop(name)
            elif its_kind == kind and stored < int(its_count) < count:
                stored = int(its_count)
    now = time.time()
    key, value = LABEL.split(":")

    def job(index: int) -> Job:
        job: Job = {"type": NOOP, "payload": -1 - index}
        if kind.startswith("keyed"):
            job |= {"limitName": LIMIT, "limitKey": f"customer-{index}"}
        if kind.endswith("future"):
            job["schedule"] = {"runAt": moment(now + YEAR + index)}
        return job | {"labels": {key: value}} if index % 20 == 0 else job

    async with (
        installed(site, _name(kind, stored) if stored else None) as tw,
        Database(Settings(database_url=site.database_url)) as db,
    ):
        await migrate(db)
        await tw.api(STOCK_TENANT)
        if kind.startswith("keyed") and not stored:
            await add_limits(tw.sql, STOCK_TENANT, [LIMIT], key_concurrency=2)
        site.status(f"storing {count:,} {kind} jobs")
        await add_jobs(db, STOCK_TENANT, range(stored, count), job)


async def _finish(site: Site, count: int) -> None:
    async with installed(site, await snapshot(site, "overdue", count)) as tw:
        records, timetables = Records(site.scratch, STOCK), [stock_timetable(count)]
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        await await_fires(tw, "running the stored jobs", records, count)
        await account_for(Sheet(), records, timetables)
        await check_history(tw, {STOCK_TENANT}, 1, count)


async def _stage_incident(site: Site, count: int) -> None:
    """Beside the finished jobs, of which a tenth have failed, a fifth as many are unfinished."""
    kinds: list[Job] = [
        {"type": "unserved"},
        {"type": NOOP, "limitName": LIMIT},
        {"type": NOOP, "schedule": {"runAt": moment(time.time() + YEAR)}},
        {"type": "report", "schedule": {"cron": "@yearly", "timezone": "Asia/Tokyo"}},
    ]

    def job(index: int) -> Job:
        return kinds[index % len(kinds)] | {"name": f"invoice-{index}", "payload": -1 - index}

    async with (
        installed(site, await snapshot(site, "finished", count)) as tw,
        Database(Settings(database_url=site.database_url)) as db,
    ):
        await name_and_fail_jobs(tw.sql, STOCK_TENANT, count // 5)
        await turn_into_dead_letters(tw.sql, STOCK_TENANT, 10)
        await add_limits(tw.sql, STOCK_TENANT, [LIMIT], rate=1)
        await add_jobs(db, STOCK_TENANT, range(count // 5), job)
