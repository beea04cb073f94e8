"""How lists of jobs, runs and the like are fetched and shown."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import click

from ..client.answers import Run
from ..domain.models import JobOrder
from ..domain.text.phrases import gist, span
from ..domain.text.progress_words import progress_words
from .output import Coloured, note, show_json, show_table
from .progress import progress

T = TypeVar("T")

DEFAULT_LIMIT = 50
RUN_HEADINGS = ("Status", "Due", "Attempt", "Late", "Took", "Task", "Job", "Result or error")

_COLOURS = {
    "SUCCEEDED": "green",
    "RUNNING": "cyan",
    "CLAIMED": "cyan",
    "PAUSED": "yellow",
    "SKIPPED": "yellow",
    "FAILED": "red",
    "TIMED_OUT": "red",
}

_ORDERS: dict[str, JobOrder] = {"newest": "createdAt", "name": "name", "next-due": "nextRunAt"}

order_option = click.option(
    "--order",
    type=click.Choice(list(_ORDERS), case_sensitive=False),
    callback=lambda _, __, word: _ORDERS.get(word),
    help="`name` and `next-due` leave out the jobs that have none.",
)


def fetch(items: Callable[..., Iterator[T]], limit: int | None, everything: bool) -> list[T]:
    """`items(limit=...)` is a method of the client. A list that is cut short says so."""
    if everything and limit:
        raise click.UsageError("give --limit or --all, not both")
    limit = None if everything else limit or DEFAULT_LIMIT
    found = []
    with progress("Reading", None) as advance:
        for item in items(limit=limit and limit + 1):
            found.append(item)
            advance(1)
    if limit and len(found) > limit:
        note(f"Only the first {limit:,} are shown: use --limit or --all for more.")
    return found[:limit]


def show_list(
    items: Sequence[T],
    as_json: bool,
    noun: str,
    headings: Sequence[str],
    row: Callable[[T], Sequence[object]],
) -> None:
    if as_json:
        show_json({"items": items})
    elif items:
        show_table(headings, map(row, items))
    else:
        note(f"No {noun}.")


def status_cell(status: str | None) -> Coloured | None:
    return Coloured(status, _COLOURS.get(status)) if status else None


def run_row(run: Run) -> list[object]:
    started, finished = run.started_at, run.finished_at
    late = started and run.attempt == 1 and span((started - run.scheduled_for).total_seconds())
    took = started and finished and span((finished - started).total_seconds())
    outcome = gist(run.error) or json_text(run.result, 100)
    if not (outcome or finished):
        outcome = progress_words(run.progress)
    if run.result_truncated and not run.error:
        outcome = f"(cut) {outcome}"
    status = status_cell(run.status)
    return [
        status,
        run.scheduled_for,
        run.attempt,
        late or None,
        took,
        run.type,
        run.job_name or run.job_id,
        outcome,
    ]


def json_text(raw: bytes, longest: int) -> str | None:
    text = " ".join(line.strip() for line in bytes(raw).decode(errors="replace").split("\n"))
    return None if text == "null" else shortened(text, longest)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"
