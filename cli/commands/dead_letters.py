"""`tickwheel dead-letters`: fires that failed for good."""

from functools import partial
from typing import Any

import click

from ...domain.models import DeadLetter
from ...domain.text.phrases import counted, gist, span
from .. import flags
from ..connection import Exit, Failure, connect
from ..listing import fetch, show_list
from ..output import json_option, note, say, show_json
from ..progress import progress

_filters = flags.together(
    click.option("--job", metavar="JOB", shell_complete=flags.job_names, help="Only this job's."),
    flags.filter_options,
    flags.error_code_option,
    flags.time_options("Failed"),
)


@click.group("dead-letters")
def dead_letters() -> None:
    """List and replay fires that failed for good."""


@dead_letters.command("list")
@_filters
@flags.page_options
@json_option
def list_dead_letters(limit: int | None, everything: bool, as_json: bool, **filters: Any) -> None:
    """List dead letters, newest first."""
    found = fetch(partial(connect().dead_letters, **filters), limit, everything)
    headings = ("Fire", "Job", "Task", "Failed", "Attempts", "Code", "Error")
    show_list(found, as_json, "dead letters", headings, _row)


@dead_letters.command()
@click.argument("fire_ids", nargs=-1, metavar="[FIRE]...")
@_filters
@click.option("--all", "everything", is_flag=True, help="Replay every dead letter.")
@click.option("--rate", type=float, default=100, show_default=True, help="Fires a second.")
@click.option("--dry-run", is_flag=True, help="Only count them.")
@flags.key_option
@json_option
def replay(
    fire_ids: tuple[str, ...],
    everything: bool,
    rate: float,
    dry_run: bool,
    idempotency_key: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Run dead letters again, under the same fire ids and with fresh retries."""
    if bool(fire_ids) + any(filters.values()) + everything != 1:
        raise click.UsageError("give one of: fire ids, filters such as --job, or --all")
    with progress("Replaying", None):
        done = connect().replay(
            fire_ids or None,
            all=everything,
            rate=rate,
            dry_run=dry_run,
            idempotency_key=idempotency_key,
            **filters,
        )
    if as_json:
        show_json(done)
    else:
        pace = f", over {span(done.count / rate)}" if done.count > rate else ""
        verb = "Would replay" if dry_run else "Replaying"
        say(f"{verb} {counted(done.count, 'dead letter')}{pace}.")
    if done.more:
        note("More match than one replay takes: run this again for the rest.")
    if (missing := len(set(fire_ids)) - done.count) > 0:
        raise Failure(
            f"{missing} of the ids named no dead letter that can be replayed: "
            "it was replayed already, or its job is cancelled or has a fire for that time again",
            Exit.NOT_FOUND,
        )


def _row(letter: DeadLetter) -> list[object]:
    job = letter.job_name or letter.job_id
    details = [letter.failed_at, letter.attempts, letter.error_code, gist(letter.error) or None]
    return [letter.fire_id, job, letter.type, *details]
