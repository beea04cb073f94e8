"""Jobs that follow jobs: a merge behind many exports, and a long chain that loses its head."""

import asyncio
import time
from statistics import median

from msgspec import json

from loadtest.bench.api import Api, Job
from loadtest.bench.firing import BRIEFLY, NOOP, await_fires
from loadtest.bench.installation import Installation, installed
from loadtest.bench.meter import POSTGRES
from loadtest.bench.records import Records
from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from loadtest.children import RunFailed

_ROUNDS = 10
_GAP = """SELECT date_part('epoch', max(started_at) FILTER (WHERE job_id = $2)
    - max(finished_at) FILTER (WHERE job_id <> $2))
FROM tickwheel.job_runs WHERE job_id = ANY ($1::uuid[] || $2::uuid)"""


async def pipeline(site: Site, sheet: Sheet) -> None:
    wide = site.options.capped(997)
    async with installed(site) as tw:
        await tw.start_nodes(2)
        await tw.start_workers(NOOP)
        api = await tw.api()
        await _merge(tw, api, Sheet(), wide, 1)  # warms the statements up
        narrow_cost = await _merge(tw, api, sheet, wide // 10, 10)
        wide_cost = await _merge(tw, api, sheet, wide, 1)
        await _chain(tw, api, sheet, site.options.capped(1000))
    if narrow_cost:
        ratio, target = wide_cost / narrow_cost, Target("at most", 1.2)
        sheet.add("Postgres per export, wide over narrow", ratio, "times", target)


async def _merge(tw: Installation, api: Api, sheet: Sheet, exports: int, merges: int) -> float:
    """Each round is one batch of `merges` pipelines. Gives Postgres's CPU seconds for an export."""
    work, recorded, felt = f"{merges} x {exports} exports", [], []
    async with tw.metered(work) as meter:
        for _ in range(_ROUNDS):
            records, jobs = Records(tw.site.scratch), []
            for _ in range(merges):
                jobs += _pipeline(tw.take_numbers(exports + 1), exports)
            created = json.decode(await api.call("/v1/jobs/batch", {"jobs": jobs}))["items"]
            await await_fires(tw, work, records, len(jobs))
            times = records.pairs()
            began = dict(times)
            sheet.tally(len(jobs), len(jobs) - len(began), len(times) - len(began))
            *before, merge = created[: exports + 1]
            felt.append(began[merge["payload"]] - max(began[job["payload"]] for job in before))
            recorded.append(await tw.sql.fetchval(_GAP, merge["after"]["jobs"], merge["jobId"]))
    if min(felt) < 0:
        raise RunFailed("a merge began before one of its exports")
    if merges == 1:
        gaps = [gap for gap in recorded if gap is not None]
        for name, values in (("recorded end to start", gaps), ("function to function", felt)):
            sheet.add(f"merge, {name}: median", median(values) * 1000, "ms", Target("under", 100))
            sheet.add(f"merge, {name}: worst", max(values) * 1000, "ms")
    sheet.add_cpu(work, meter.cpu, fires := _ROUNDS * merges * exports)
    return meter.cpu[POSTGRES] / fires


def _pipeline(first: int, exports: int) -> list[Job]:
    jobs: list[Job] = [
        {"type": NOOP, "name": f"job-{number}", "payload": number}
        for number in range(first, first + exports + 1)
    ]
    jobs[-1]["after"] = {"jobs": [job["name"] for job in jobs[:-1]]}
    return jobs


async def _chain(tw: Installation, api: Api, sheet: Sheet, length: int) -> None:
    jobs: list[Job] = [{"type": "nobody", "name": "link-0", "deadline": "1s"}]
    for n in range(1, length):
        jobs.append({"type": NOOP, "name": f"link-{n}", "after": {"jobs": [f"link-{n - 1}"]}})
    await api.call("/v1/jobs/batch", {"jobs": jobs})
    until = time.time() + BRIEFLY
    while (await api.get(f"/v1/jobs/link-{length - 1}"))["status"] != "FAILED":
        if time.time() > until:
            raise RunFailed("the chain did not end")
        await asyncio.sleep(0.02)
    head = await tw.sql.fetchval("SELECT finished_at FROM tickwheel.jobs WHERE name = 'link-0'")
    sheet.add(f"a chain of {length:,} fails in", (time.time() - head.timestamp()) * 1000, "ms")
