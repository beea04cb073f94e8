"""`tickwheel runs`: history."""

from contextlib import suppress
from functools import partial
from typing import Any

import click

from ...domain.models import RunStatus
from .. import flags
from ..connection import connect
from ..listing import RUN_HEADINGS, fetch, run_row, show_list
from ..output import json_option, show_json, styled, table_line
from ..run_log import find_run, follow_log, show_log
from ..tail import Tail

_MOST_AT_ONCE = 2000
_WIDTHS = (9, 20, 7, 7, 7, 16, 36, 0)

_run_filters = flags.together(
    flags.optional_job_argument,
    click.option("--status", type=flags.choice(RunStatus), help="Only with this status."),
    flags.filter_options,
    flags.error_code_option,
)


@click.group()
def runs() -> None:
    """List and follow runs, which are the attempts at jobs' fires, and read their logs."""


@runs.command("list")
@_run_filters
@flags.time_options("Finished")
@flags.page_options
@json_option
def list_runs(limit: int | None, everything: bool, as_json: bool, **filters: Any) -> None:
    """List the runs of JOB or of all jobs, newest first."""
    found = fetch(partial(connect().runs, **filters), limit, everything)
    show_list(found, as_json, "runs", RUN_HEADINGS, run_row)


@runs.command()
@flags.job_argument
@click.option(
    "--run",
    "run_id",
    type=click.IntRange(min=1),
    metavar="ID",
    help="The run with this `runId`.  [default: the latest that started]",
)
@click.option(
    "--attempt", type=click.IntRange(min=1), help="The latest run with this attempt number."
)
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the run ends.")
def log(job: str, run_id: int | None, attempt: int | None, follow: bool) -> None:
    """Print the last 16 KiB that a run of JOB has logged."""
    client = connect()
    found = client.get(job)
    run = find_run(client, found, run_id, attempt, wait=follow)
    if follow:
        with suppress(KeyboardInterrupt):
            follow_log(client, run)
    else:
        show_log(run)


@runs.command()
@_run_filters
@click.option(
    "--last",
    type=click.IntRange(0, 1000),
    default=10,
    show_default=True,
    help="Begin with this many earlier runs.",
)
@json_option
def follow(last: int, as_json: bool, **filters: Any) -> None:
    """Print runs as they finish, until Ctrl-C. With --json, each is one line."""
    if filters["status"] == "RUNNING":
        raise click.UsageError("only finished runs can be followed: use `runs list`")
    tail = Tail(partial(connect().runs, **filters), last)
    if not as_json:
        click.echo(styled(table_line(RUN_HEADINGS, _WIDTHS), bold=True))
    with suppress(KeyboardInterrupt):
        for new in tail.polls(_MOST_AT_ONCE):
            for run in new:
                if as_json:
                    show_json(run)
                else:
                    click.echo(table_line(run_row(run), _WIDTHS))
