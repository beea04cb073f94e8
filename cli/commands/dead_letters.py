"""`tickwheel dead-letters`: fires that failed for good."""

from datetime import timedelta
from functools import partial
from typing import Any

import click

from ...domain.models import Counted, DeadLetter
from ...domain.requests import MAX_BATCH
from ...domain.text.phrases import counted, gist, span
from .. import confirming, flags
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
    """List, replay and discard fires that failed for good."""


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
    _check_choice(fire_ids, everything, filters)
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


@dead_letters.command()
@click.argument("fire_ids", nargs=-1, metavar="[FIRE]...")
@_filters
@click.option("--all", "everything", is_flag=True, help="Discard every dead letter.")
@confirming.options
@json_option
def discard(
    fire_ids: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Remove dead letters, so that they can no longer be replayed. Their runs stay."""
    _check_choice(fire_ids, everything, filters)
    client, ids = connect(), sorted(set(fire_ids))
    parts = [ids[start : start + MAX_BATCH] for start in range(0, len(ids), MAX_BATCH)]

    def count_of(*, dry_run: bool) -> int:
        with progress("Counting" if dry_run else "Discarding", None):
            return sum(
                client.discard(part or None, all=everything, dry_run=dry_run, **filters).count
                for part in parts or [[]]
            )

    if not (ids or dry_run or yes):
        # What fails while the question is open has not been agreed to.
        for newest in client.dead_letters(limit=1, **filters):
            everything, filters["end_time"] = False, newest.failed_at + timedelta(microseconds=1)
    count = count_of(dry_run=dry_run or not yes)
    if count and not (dry_run or yes):
        confirming.confirm(f"Discard {counted(count, 'dead letter')}?")
        count = count_of(dry_run=False)
    if as_json:
        show_json(Counted(count=count))
    else:
        say(f"{'Would discard' if dry_run else 'Discarded'} {counted(count, 'dead letter')}.")
    if len(ids) > count:
        raise Failure(f"{len(ids) - count} of the ids named no dead letter", Exit.NOT_FOUND)


def _check_choice(fire_ids: tuple[str, ...], everything: bool, filters: dict[str, Any]) -> None:
    if bool(fire_ids) + any(filters.values()) + everything != 1:
        raise click.UsageError("give one of: fire ids, filters such as --job, or --all")


def _row(letter: DeadLetter) -> list[object]:
    job = letter.job_name or letter.job_id
    details = [letter.failed_at, letter.attempts, letter.error_code, gist(letter.error) or None]
    return [letter.fire_id, job, letter.type, *details]
