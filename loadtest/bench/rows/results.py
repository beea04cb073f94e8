"""Callers who wait for results, on a gateway other than the node that records them."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from msgspec import json

from loadtest.bench.accounting import Timetable, quantile
from loadtest.bench.api import Api, one_off
from loadtest.bench.firing import BRIEFLY, NOOP, Overrun, Plan, fire, fire_briefly, rough_start
from loadtest.bench.installation import Installation, installed
from loadtest.bench.results import Sheet, Target
from loadtest.bench.rows.paced import paced
from loadtest.bench.site import Site
from loadtest.children import RunFailed
from tickwheel.actors.open_files import allow_open_files

WAITERS = 1000
HEARD = Target("under", 50)

# Seconds for the waiters to connect.
_GATHERING = 1 + WAITERS / 500


async def waiting(site: Site, sheet: Sheet) -> None:
    allow_open_files()
    count, load = site.options.capped(WAITERS), Plan(*paced(site, 1000, 5))
    sheet.note("A caller has heard when it has read the answer. The end is the run's `finishedAt`.")
    async with installed(site) as tw:
        await tw.start_nodes()
        await tw.start_nodes(roles="gateway")
        await tw.start_workers(NOOP)
        alone = await fire_briefly(tw, sheet, "without waiters", load)
        sheet.add_lateness("without waiters", alone.account)

        ends = Timetable(0, count, rough_start(tw, [load], _GATHERING), load.seconds)
        async with _waiters(tw, sheet, "beside 1,000 fires/s", ends, count, HEARD):
            beside = await fire(tw, sheet, "with waiters", load, start=ends.start, within=BRIEFLY)
        sheet.add_lateness("with waiters", beside.account, p99=Target("under", 100))
        sheet.add_cpu("without waiters", alone.meter.cpu, load.count)
        sheet.add_cpu("with waiters", beside.meter.cpu, load.count + count)

        for work, jobs, seconds, target in (
            ("one after another", count, load.seconds, HEARD),
            ("all due at once", count, 0, None),
            ("all for one job", 1, 0, None),
        ):
            ends = Timetable(0, jobs, rough_start(tw, [], _GATHERING), seconds)
            async with _waiters(tw, sheet, work, ends, count, target):
                site.status(work)


@asynccontextmanager
async def _waiters(
    tw: Installation, sheet: Sheet, work: str, ends: Timetable, count: int, target: Target | None
) -> AsyncIterator[None]:
    """The block begins when all of them wait, and is left when all have heard."""
    api, job = await tw.api(), one_off(NOOP)
    # The worker keeps negative numbers apart from the fires that are counted.
    jobs = [job(-1, ends.due(n)) for n in range(ends.count)]
    created = json.decode(await api.call("/v1/jobs/batch", {"jobs": jobs}))["items"]
    waits = [
        asyncio.create_task(_wait(api, created[n % len(created)]["jobId"])) for n in range(count)
    ]
    try:
        while b"\ntickwheel_waiters %d.0\n" % count not in await api.call("/metrics"):
            if any(wait.done() and wait.result() for wait in waits) or time.time() > ends.start:
                raise Overrun
            await asyncio.sleep(0.1)
        yield
        delays = sorted(_delay(*heard) for heard in await asyncio.gather(*waits))
    finally:
        for wait in waits:
            wait.cancel()
    sheet.add(f"{work}: heard after, median", quantile(delays, 0.5), "ms", target)
    sheet.add(f"{work}: heard after, p99", quantile(delays, 0.99), "ms", target)


async def _wait(api: Api, job_id: str) -> tuple[bytes, float]:
    return await api.call(f"/v1/jobs/{job_id}?wait=50s"), time.time()


def _delay(answer: bytes, heard_at: float) -> float:
    job = json.decode(answer)
    if job["status"] != "SUCCEEDED":
        raise RunFailed(f"a wait ended with a job that is {job['status']}")
    return (heard_at - datetime.fromisoformat(job["lastRun"]["finishedAt"]).timestamp()) * 1000
