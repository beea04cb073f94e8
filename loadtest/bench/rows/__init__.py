"""The rows of the benchmark, in the order in which they run. Each function is one run."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from loadtest.bench.results import Sheet
from loadtest.bench.rows import (
    burst,
    dashboard,
    default,
    erasure,
    fairness,
    hosts,
    lanes,
    limits,
    migration,
    paced,
    pipelines,
    processes,
    results,
    slots,
    stored,
    turns,
)
from loadtest.bench.site import Site


class Row(NamedTuple):
    title: str
    run: Callable[[Site, Sheet], Awaitable[None]]
    seconds: int  # of one run at full size on two cores, roughly
    once: bool = False


ROWS = {
    "burst": Row("50,000 no-op tasks due at one instant, and the peers", burst.against_peers, 60),
    "steady": Row("10,000 fires/s for 60 s, with 1,000,000 other jobs", paced.steady, 120),
    "light": Row("1,000 fires/s", paced.light, 20),
    "cron": Row("100,000 `* * * * *` jobs in mixed zones", burst.cron, 60),
    "webhooks": Row("20,000 signed webhooks to a loopback receiver", burst.webhooks, 20),
    "create": Row("Creating jobs", stored.create, 12),
    "default": Row("Jobs created one by one and run, and Celery", default.against_celery, 35),
    "overdue": Row("100,000, then 1,000,000 overdue jobs", stored.overdue, 30),
    "growth": Row("100,000, then 1,000,000 stored jobs and runs", stored.growth, 35),
    "idle": Row("Idle, with 1,000,000 future jobs", paced.idle, 20),
    "fair-overdue": Row("Beside 500,000 overdue fires", fairness.beside_overdue, 15),
    "fair-hanging": Row("Beside 20,000 webhooks to a hanging host", fairness.beside_hanging, 15),
    "fair-no-worker": Row("Beside 500,000 fires with no worker", fairness.beside_no_worker, 15),
    "fair-slow": Row("Slow tasks over four workers", fairness.slow_tasks, 20),
    "nodes": Row("50,000 tasks on one, two and four nodes", burst.nodes, 40),
    "limits-distant": Row("1,000 webhooks, a limit each, Postgres 5 ms away", limits.distant, 10),
    "limits-spent": Row("Beside 5,000 used-up limits", limits.spent, 20),
    "spread": Row("20,000 fires over limits, keys or tenants", limits.spread, 35),
    "hang-tenants": Row("Beside a hanging host of 1,000 tenants", hosts.of_many_tenants, 15),
    "hang-limits": Row("Beside a hanging host under 1,000 limits", hosts.under_many_limits, 15),
    "hang-hosts": Row("Beside 1,000 hanging hosts", hosts.many_hanging, 15),
    "host-share": Row("A slow host, alone and beside another's timeouts", hosts.share, 25),
    "two-tasks": Row("Beside a tenant with two tasks on one worker", slots.two_tasks, 15),
    "many-tasks": Row("500 tasks on one worker", slots.many_tasks, 20),
    "large": Row("Beside 800 fires of 255 KiB", slots.large, 20),
    "idle-keys": Row("1,000,000 idle keys: idle, 1,000 fires/s, a takeover", lanes.idle_lanes, 40),
    "reads": Row("Figures of 100,000 keys, or 1,000,000 overdue fires", lanes.reads, 20),
    "dashboard": Row("Every page, in an incident with 1,000,000 jobs", dashboard.pages, 30),
    "alerts": Row("Idle, with 2,000 alert rules", lanes.alerts, 15),
    "backfill": Row("Backfills of 1,000 and 10,000 under `overlap: queue`", turns.backfill, 15),
    "urgent": Row("Urgent jobs behind 100,000 others", turns.urgent, 10),
    "pipeline": Row("A merge behind 997 exports, and a chain of 1,000", pipelines.pipeline, 25),
    "erase": Row("Beside the erasing of 200,000 jobs", erasure.erase, 90),
    "results": Row("1,000 callers who wait for results", results.waiting, 45),
    "process": Row("A call in a child process, and in a thread", processes.call, 35),
    "backup": Row("1,000 fires/s for 10 minutes, as pg_dump runs", paced.backup, 610, once=True),
    "migration": Row("Migrating 1,000,000 jobs from 0.1.0", migration.migration, 60),
    "soak": Row("3,000 fires/s for 20 minutes", paced.soak, 1230, once=True),
}
