"""Whether erasing many jobs delays another tenant."""

import asyncio
import time

from loadtest.bench.api import BATCH, BATCH_CLIENTS, concurrently
from loadtest.bench.firing import NOOP, YEAR, Plan, await_fires, earliest_start, fire
from loadtest.bench.installation import TENANT, installed
from loadtest.bench.records import Records
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.fairness import QUIET_RATE
from loadtest.bench.rows.paced import paced
from loadtest.bench.site import Site
from loadtest.children import RunFailed
from tickwheel import AsyncClient

_LABELS = {"customer": "gone"}
_LEFT = """
SELECT (SELECT count(*) FROM tickwheel.jobs WHERE tenant = $1)
     + (SELECT count(*) FROM tickwheel.job_runs WHERE tenant = $1)
"""


async def erase(site: Site, sheet: Sheet) -> None:
    count = site.options.count(200_000)
    sheet.note("Half of the jobs have run, and half wait. Their batches had idempotency keys.")
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_workers(NOOP)
        api, records, first = await tw.api(), Records(site.scratch), tw.take_numbers(count)
        async with AsyncClient(api.url, api.key) as client:

            async def create(start: int) -> None:
                await client.create_many(
                    {
                        "type": NOOP,
                        "payload": first + n,
                        "labels": _LABELS,
                        "delay": YEAR if n % 2 == 0 else None,
                    }
                    for n in range(start, min(start + BATCH, count))
                )

            async def erase_at(start: float) -> float:
                await asyncio.sleep(start - time.time())
                if (erased := (await client.erase_many(_LABELS)).count) != count:
                    raise RunFailed(f"{erased:,} of {count:,} jobs were erased")
                return time.time() - start

            await concurrently(BATCH_CLIENTS, create, range(0, count, BATCH))
            await await_fires(tw, "the jobs to erase", records, count // 2)
            quiet = Plan(*paced(site, QUIET_RATE, 20), tenant="quiet")
            start = await earliest_start(tw, [quiet])
            erasing = asyncio.create_task(erase_at(start))
            try:
                fired = await fire(tw, sheet, "beside an erase", quiet, start=start)
                took = await erasing
            finally:
                erasing.cancel()
        if left := await tw.sql.fetchval(_LEFT, TENANT):
            raise RunFailed(f"{left:,} jobs and runs are left")
    sheet.add("time to erase", took, "s")
    sheet.add("rate", count / took, "jobs/s")
    sheet.add_lateness("beside an erase", fired.account, worst=Target("under", 500))
