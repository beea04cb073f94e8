"""What `process=True` adds to a call, on a worker that runs one at a time."""

import statistics
import time
from itertools import pairwise

import psutil

from loadtest.bench.accounting import Timetable
from loadtest.bench.firing import account_for, await_fires
from loadtest.bench.installation import PROGRAMS, Installation, installed
from loadtest.bench.meter import WORKERS, megabytes
from loadtest.bench.records import READY, Records
from loadtest.bench.results import Sheet
from loadtest.bench.site import Site

CALLS = 1000

_POOLED = {"process": "a pooled child", "limited": "a pooled child with `max_memory`"}


async def call(site: Site, sheet: Sheet) -> None:
    sheet.note("From one call to the next includes starting and recording a run on the node.")
    async with installed(site) as tw:
        await tw.start_nodes()
        worker = tw.spawn(WORKERS, "tickwheel.cli", "worker", f"{PROGRAMS}.processes:worker")
        await worker.logged(READY)
        await _calls(tw, sheet, "thread", 1)  # opens the connections
        for task, name in (("thread", "a thread"), ("process", "a new child")):
            (waited,) = await _calls(tw, sheet, task, 1)
            sheet.add(f"{name}: from create to the call", waited * 1000, "ms")
        for task, name in ({"thread": "a thread"} | _POOLED).items():
            times = await _calls(tw, sheet, task, site.options.count(CALLS))
            gap = statistics.median(later - earlier for earlier, later in pairwise(times))
            sheet.add(f"{name}: from one call to the next", gap * 1e6, "µs")
        (inner,) = psutil.Process(worker.pid).children()
        (child,) = inner.children()
        sheet.add("an idle child: resident memory", megabytes(child.pid), "MB")


async def _calls(tw: Installation, sheet: Sheet, task: str, count: int) -> list[float]:
    """When each began, in seconds since the first job was created."""
    api, records, first = await tw.api(), Records(tw.site.scratch), tw.take_numbers(count)
    began = time.time()
    await api.create(range(first, first + count), lambda number: {"type": task, "payload": number})
    await await_fires(tw, task, records, count)
    (account,) = await account_for(sheet, records, [Timetable(first, count, began)])
    return list(account.lateness)
