"""`tickwheel jobs`: create, read and change jobs."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click

from ...client.answers import Job
from ...domain.models import Cancelled, Counted, JobStatus, RunStatus
from ...domain.text.diagnosis import waiting_reason
from ...domain.text.phrases import counted, relative
from ...domain.text.schedule_words import schedule_words
from ...domain.timing.times import EARLIEST
from .. import flags
from ..connection import connect
from ..job_flags import CLEARABLE, after_options, edited_fields, job_fields, job_options
from ..job_report import next_due, show_report, title
from ..job_runs import await_outcome, backfill, trigger, wait_option
from ..listing import fetch, order_option, shortened, show_list, status_cell
from ..output import json_option, note, say, show_json
from ..progress import progress
from ..tail import Tail
from .erase import erase

_jobs_argument = partial(click.argument, "refs", nargs=-1, shell_complete=flags.job_names)


@click.group(commands=[trigger, backfill, erase])
def jobs() -> None:
    """Create, inspect and change jobs. JOB is a job's name or its id."""


@jobs.command()
@click.argument("what", required=False, metavar="TASK|URL")
@job_options
@after_options
@click.option("--paused", is_flag=True, help="Create it paused.")
@flags.key_option
@wait_option
@json_option
def create(what: str | None, wait: bool, as_json: bool, **options: Any) -> None:
    """Create a job that runs TASK or calls URL. Without a schedule it fires now.

    \b
    tickwheel jobs create greet --payload '{"name": "Ada"}' --wait
    tickwheel jobs create https://example.com/hook --name nightly --cron '0 2 * * *'
    """
    fields = job_fields(options)
    if what is not None:
        field = "target" if "://" in what else "type"
        if fields.setdefault(field, what) != what:
            raise click.UsageError(f"give TASK|URL or --{field}, not both")
    if not fields.keys() & {"type", "target"}:
        raise click.UsageError("give the name of a task, or the URL to call")
    client = connect()
    job = client.create(**fields)
    if not (wait and as_json):
        _show_written("Created", job, as_json)
    if wait:
        await_outcome(client, job, Tail(partial(client.runs, job), since=EARLIEST), None, as_json)


@jobs.command("list")
@click.option("--status", type=flags.choice(JobStatus), help="Only with this status.")
@click.option("--last-run-status", type=flags.choice(RunStatus), help="Whose last run has this.")
@click.option("--name-prefix", metavar="TEXT", help="Only names that start so, in their order.")
@click.option("--name-contains", metavar="TEXT", help="Only names with this in them, in any case.")
@click.option("--waiting/--not-waiting", default=None, help="Only jobs that something holds up.")
@click.option("--failing/--not-failing", default=None, help="Whose latest attempt failed.")
@click.option("--limit-name", metavar="NAME", help="Only jobs under this limit.")
@order_option
@flags.filter_options
@flags.time_options("Created")
@flags.page_options
@json_option
def list_jobs(limit: int | None, everything: bool, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first unless a name or --order is given."""
    found = fetch(partial(connect().jobs, **filters), limit, everything)
    headings = ("Job", "Task", "Status", "Waiting for", "Next due", "Last run", "Schedule")
    show_list(found, as_json, "jobs", headings, partial(_row, now=datetime.now(UTC)))


@jobs.command()
@flags.job_argument
@json_option
def show(job: str, as_json: bool) -> None:
    """Show what holds a job up, its definition and its latest runs."""
    client = connect()
    if as_json:
        show_json(client.get(job))
    else:
        show_report(client, client.get(job))


@jobs.command()
@flags.job_argument
@job_options
@click.option(
    "--clear",
    multiple=True,
    type=click.Choice(CLEARABLE, case_sensitive=False),
    metavar="FIELD",
    help="Give a field its default, as in `--clear deadline`. May be repeated.",
)
@json_option
def edit(job: str, clear: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Change what the flags name, and keep the rest. A new schedule counts from now."""
    given = job_fields(options)
    if not given and not clear:
        raise click.UsageError("give a flag for what is to change, such as --cron or --payload")
    client = connect()
    old = client.get(job)
    fields = edited_fields(old, given, clear)
    _show_written("Edited", client.update(old, if_version=old.version, **fields), as_json)


@jobs.command()
@_jobs_argument(metavar="[JOB]...")
@flags.label_option("Pause every job with this label, in place of JOB. May be repeated.")
@json_option
def pause(refs: tuple[str, ...], labels: dict[str, str], as_json: bool) -> None:
    """Hold jobs' fires and retries."""
    if flags.by_label(refs, labels):
        _change_many("Paused", partial(connect().pause_many, labels), as_json)
    else:
        _change_each("Paused", connect().pause, refs, as_json)


@jobs.command()
@_jobs_argument(metavar="[JOB]...")
@flags.label_option("Resume every job with this label, in place of JOB. May be repeated.")
@json_option
def resume(refs: tuple[str, ...], labels: dict[str, str], as_json: bool) -> None:
    """Let paused jobs go on. Occurrences that passed meanwhile do not run."""
    if flags.by_label(refs, labels):
        _change_many("Resumed", partial(connect().resume_many, labels), as_json)
    else:
        _change_each("Resumed", connect().resume, refs, as_json)


@jobs.command()
@_jobs_argument(metavar="[JOB]...")
@flags.label_option("Cancel every job with this label, in place of JOB. May be repeated.")
@click.option("--abort", is_flag=True, help="Also stop the attempts that are running.")
@click.option("--dry-run", is_flag=True, help="With --label: only count them.")
@json_option
def cancel(
    refs: tuple[str, ...], labels: dict[str, str], abort: bool, dry_run: bool, as_json: bool
) -> None:
    """Cancel jobs' future fires and retries, for good. History stays."""
    if flags.by_label(refs, labels):
        change = partial(connect().cancel_many, labels, abort=abort, dry_run=dry_run)
        _change_many("Would cancel" if dry_run else "Cancelled", change, as_json)
    elif dry_run:
        raise click.UsageError("--dry-run goes only with --label")
    else:
        _change_each("Cancelled", partial(connect().cancel, abort=abort), refs, as_json)


@jobs.command()
@flags.job_argument
@flags.page_options
@json_option
def events(job: str, limit: int | None, everything: bool, as_json: bool) -> None:
    """List what was done to a job, by which API key and when."""
    found = fetch(partial(connect().events, job), limit, everything)
    headings = ("Time", "Action", "Key", "Detail")
    show_list(found, as_json, "events", headings, lambda e: (e.at, e.action, e.by, e.detail))


def _change_many(verb: str, change: Callable[[], Cancelled | Counted], as_json: bool) -> None:
    with progress("Working", None):
        done = change()
    if as_json:
        show_json(done)
    else:
        say(f"{verb} {counted(done.count, 'job')}.")


def _change_each(
    verb: str, change: Callable[[str], Job], refs: Sequence[str], as_json: bool
) -> None:
    """Stops at the first refusal, and still tells of the changes before it."""
    changed = []
    try:
        with progress(verb, len(refs)) as advance:
            for ref in refs:
                changed.append(change(ref))
                advance(1)
    finally:
        for job in changed:
            if job.status in ("SUCCEEDED", "FAILED") and not as_json:
                say(f"{title(job)} had already finished: it is {job.status}.")
            else:
                _show_written(verb, job, as_json)


def _show_written(verb: str, job: Job, as_json: bool) -> None:
    if as_json:
        show_json(job)
    else:
        say(f"{verb} {job.name} ({job.job_id})" if job.name else f"{verb} {job.job_id}")
        if due := next_due(job, datetime.now(UTC)):
            say(f"  {schedule_words(job)}. Next due {due}.")
        elif job.after:
            say(f"  {schedule_words(job)}.")
    for warning in job.warnings:
        note(f"Warning: {warning}")


def _row(job: Job, now: datetime) -> list[object]:
    due = job.next_run_at and relative(job.next_run_at, now)
    last = status_cell(job.last_run.status if job.last_run else None)
    words = shortened(schedule_words(job), 80)
    return [title(job), job.type, status_cell(job.status), waiting_reason(job), due, last, words]
