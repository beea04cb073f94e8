"""`tickwheel apply`: makes the server match a schedules file, or a worker's tasks."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from ...client.blocking_client import Client
from ...client.errors import TickwheelError
from ...domain.ids import as_uuid
from ...domain.jobs.sets import SET_LABEL
from ...domain.problems import Invalid
from ...domain.text.printable import printable
from ..connection import Exit, Failure, connect, failure_of
from ..output import json_option, show_json
from ..progress import progress
from ..schedules.applying import carry_out
from ..schedules.diff import Change
from ..schedules.order import followed
from ..schedules.plan import Plan
from ..schedules.reading import SchedulesFile, read_schedules
from ..schedules.source import Source
from ..schedules.stored import followed_ids, is_finished, jobs_by_id, jobs_by_name
from ..schedules.tasks import apply_tasks, read_tasks

if TYPE_CHECKING:
    from ...worker.worker import Worker

# `worker.yaml` would be an attribute too, but is far more likely a file that is missing.
_WORKER = re.compile(r".+:[^\W\d][\w.]*(?<!\.yaml)(?<!\.yml)(?<!\.json)")
_MOST_FIELDS = 20
_LONGEST_VALUE = 100
# For each action: its sign, its colour, and its word once it is done.
_ACTIONS = {
    "create": ("+", "green", "created"),
    "update": ("~", "yellow", "updated"),
    "cancel": ("-", "red", "cancelled"),
    "lift": ("-", "red", "lifted"),
}


@click.command()
@click.argument("file", metavar="FILE|MODULE:ATTR", type=click.Path(allow_dash=True))
@click.option("--prune", is_flag=True, help="Cancel the jobs of the file's set that it lacks.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--take-over", is_flag=True, help="Move jobs of these names here from other sets.")
@json_option
def apply(file: str, **flags: bool) -> None:
    """Create and update the jobs, limits, holds and alerts of a schedules file.

    Give - to read standard input, or a Worker such as `tasks:worker` for its tasks' schedules.
    Nothing is applied from a file that has a mistake.
    """
    if _WORKER.fullmatch(file) and not os.path.lexists(file):
        # Imported here, so that applying a file does not load a worker.
        from ..loading import load_worker

        # What the module prints is no part of the report.
        with _refusing(), redirect_stdout(sys.stderr):
            worker = load_worker(file)
        apply_worker(worker, called=file, **flags)
    else:
        with _refusing():
            schedules = read_schedules(Source.read(file), os.environ)
        _apply(connect(), schedules, **flags)


def apply_worker(
    worker: "Worker",
    *,
    called: str = "the worker",
    prune: bool = False,
    dry_run: bool = False,
    take_over: bool = False,
    as_json: bool = False,
) -> None:
    """`tickwheel apply MODULE:ATTR` for a worker at hand. It prints the report.

    Raises `Failure`, which has the `message` and the `exit_code`.
    """
    with _refusing():
        schedules = read_tasks(worker, called)
    flags = {"prune": prune, "dry_run": dry_run, "take_over": take_over, "as_json": as_json}
    try:
        with Client(*worker._clients.blocking._given, retries=2, raw_json=True) as client:
            _apply(client, schedules, **flags)
    except TickwheelError as error:
        raise failure_of(error) from None


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Invalid as problem:
        raise Failure(f"{problem.detail}\nNothing was applied.", Exit.INVALID) from None


def _apply(
    client: Client,
    schedules: SchedulesFile,
    *,
    prune: bool,
    dry_run: bool,
    take_over: bool,
    as_json: bool,
) -> None:
    with _refusing():
        plan = _plan(client, schedules, prune=prune, take_over=take_over)

    if not dry_run:
        steps = plan.holds, plan.limits, plan.alerts, plan.jobs, plan.cancels, plan.lifts
        with progress("Applying", sum(len(each) for each in steps)) as advance:
            if schedules.from_worker:
                apply_tasks(client, plan, advance, take_over=take_over)
            else:
                carry_out(client, plan, advance)
    elif unknown := sum(step.change is None for step in plan.jobs):
        plan.warnings.append(
            f"signing secrets and header values cannot be read back, so those of {unknown:,}"
            f" unchanged job{'s' * (unknown > 1)} were not compared"
        )

    changes = plan.changes()
    sections = schedules.jobs, schedules.limits, schedules.holds, schedules.alerts
    entries = sum(len(section) for section in sections)
    unchanged = entries - (len(changes) - len(plan.cancels))
    if as_json:
        report = {"set": schedules.set_name, "dryRun": dry_run, "changes": changes}
        show_json(report | {"unchanged": unchanged, "warnings": plan.warnings})
        return
    for change in changes:
        _show(change)
    for warning in plan.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    click.echo(_summary(changes, unchanged, dry_run=dry_run))


def _plan(client: Client, file: SchedulesFile, *, prune: bool, take_over: bool) -> Plan:
    if prune and file.from_worker and not file.set_name:
        raise Invalid('--prune needs `Worker(name="...")` to say which jobs it may cancel')
    if prune and not file.jobs and not file.from_worker:
        raise Invalid(
            f"{file.source.name} has no jobs, so --prune would cancel a whole set:"
            f" if you mean that, cancel the jobs by their label `{SET_LABEL}`"
        )
    if prune and not file.set_name:
        raise Invalid(f"{file.source.name} needs a `set` to say which jobs --prune may cancel")
    names = {job.name for job in file.jobs}
    refs = names.union(*(followed(job.request) for job in file.jobs))
    ids = set(filter(as_uuid, refs))
    with progress("Comparing", len(refs - ids)) as advance:
        jobs = jobs_by_name(client, refs - ids, advance)
        ids |= followed_ids(jobs[name] for name in names if name in jobs)
        jobs |= jobs_by_id(client, ids, jobs.values())
        now = datetime.now(UTC)
        holds = client.holds() if file.holds else []
        plan = Plan(file, jobs, client.limits(), holds, client.alerts(), now, take_over=take_over)
        if prune and file.set_name:
            # Newest first, so that no follower is set off by the cancelling of what it follows.
            in_set = client.jobs(labels={SET_LABEL: file.set_name})
            plan.cancels += [j for j in in_set if j.name not in names and not is_finished(j)]
    return plan


def _show(change: Change) -> None:
    sign, colour, _ = _ACTIONS[change.action]
    click.secho(f"{sign} {change.kind} {change.name}", fg=colour)
    for field in change.fields[:_MOST_FIELDS]:
        values = [field.new] if change.action == "create" else [field.old, field.new]
        click.echo(f"    {_short(field.field)}: {' -> '.join(map(_short, values))}")
    if (more := len(change.fields) - _MOST_FIELDS) > 0:
        click.echo(f"    and {more:,} more")


def _short(text: str | None) -> str:
    if text is None:
        return "(none)"
    return printable(text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "...")


def _summary(changes: list[Change], unchanged: int, *, dry_run: bool) -> str:
    if not changes:
        return f"No changes: {unchanged:,} unchanged."
    counts = Counter(change.action for change in changes)
    parts = [
        f"{count:,} to {action}" if dry_run else f"{count:,} {_ACTIONS[action][2]}"
        for action, count in counts.items()
    ]
    return f"{'Dry run: ' * dry_run}{', '.join(parts)}, {unchanged:,} unchanged."
