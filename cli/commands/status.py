"""`tickwheel status`: nodes, workers and backlog."""

from datetime import UTC, datetime

import click
import msgspec

from ...domain.ids import BUCKETS
from ...domain.models import Stats, TaskInfo
from ...domain.text.diagnosis import Finding
from ...domain.text.figures import figure, measured
from ...domain.text.phrases import relative
from ...domain.text.task_warnings import of_tasks
from ..connection import Exit, connect, holds_of
from ..job_report import show_findings
from ..output import json_option, show_fields, show_json, show_table


@click.command()
@click.option(
    "--window",
    default="15m",
    show_default=True,
    metavar="DURATION",
    help="How far back the figures reach, from 1m to 1d.",
)
@json_option
@click.pass_context
def status(context: click.Context, window: str, as_json: bool) -> None:
    """Show nodes, workers, backlog, holds and lateness.

    Exits with 7 if fires cannot start: no node schedules, a task that is due has no worker, or
    NATS or Postgres will not take them. Also if an attempt runs on after its timeout or abort.
    A hold or a full limit is no fault, and nor is a missing worker while nothing is due.
    """
    client = connect()
    stats, tasks, now = client.stats(window), client.tasks(), datetime.now(UTC)
    holds = holds_of(client)
    findings = [warning.finding for warning in of_tasks(tasks, holds, stats.nodes, now)]
    healthy = all(finding.tone != "bad" for finding in findings)
    if as_json:
        problems = [f"{finding.headline}. {finding.detail}" for finding in findings]
        report = {"url": client.url, "healthy": healthy, "problems": problems, "tasks": tasks}
        show_json(report | {"holds": holds} | msgspec.to_builtins(stats))
    else:
        show_findings(findings or [Finding("good", "Nothing is held up")])
        click.echo()
        _show_figures(client.url, stats)
        _show_members(stats, tasks, now)
    if not healthy:
        context.exit(Exit.UNWELL)


def _show_figures(url: str, stats: Stats) -> None:
    p50, p99 = stats.lateness.p50, stats.lateness.p99
    # A node of 0.1.0 does not give it.
    rate = "" if stats.current_rate is None else f", {figure(stats.current_rate)} starts a second"
    show_fields(
        {
            "URL": url,
            "Now": f"{stats.running:,} running, {stats.backlog:,} due and not started{rate}",
            f"Last {stats.window}": f"{stats.started:,} started "
            f"({stats.rate:g} a second on average), "
            f"{stats.succeeded:,} succeeded, {stats.failed:,} failed, {stats.skipped:,} skipped",
            "Lateness": None if p50 is None else f"p50 {measured(p50)}, p99 {measured(p99)}",
        }
    )


def _show_members(stats: Stats, tasks: list[TaskInfo], now: datetime) -> None:
    workers = {worker.worker_id: worker for task in tasks for worker in task.workers}
    offered: dict[str, list[str]] = {worker_id: [] for worker_id in workers}
    task_rows = []
    for task in tasks:
        oldest = task.oldest_due_at and relative(task.oldest_due_at, now)
        due = f"{task.backlog:,}", f"{task.ready:,}"
        task_rows.append((task.name, len(task.workers), task.running, *due, oldest))
        for worker in task.workers:
            offered[worker.worker_id].append(task.name)
    click.echo()
    show_table(("Task", "Workers", "Running", "Backlog", "Ready", "Oldest due"), task_rows)
    click.echo()
    show_table(
        ("Worker", "Slots", "Started", "Tasks"),
        [
            (name, worker.concurrency, relative(worker.started_at, now), ", ".join(offered[name]))
            for name, worker in sorted(workers.items())
        ],
    )
    click.echo()
    show_table(
        ("Node", "Share of jobs", "Started", "Roles"),
        [
            (
                node.node_id,
                f"{node.buckets / BUCKETS:.0%}",
                relative(node.started_at, now),
                ", ".join(node.roles),
            )
            for node in stats.nodes
        ],
    )
