"""Finds a run, and prints or follows its log so that no part of it can act on a terminal."""

from collections.abc import Callable

import click

from ..client.answers import Job, Run
from ..client.blocking_client import Client
from ..domain.models import FINISHED
from ..domain.text.printable import printable
from ..domain.text.progress_words import progress_words
from .connection import Exit, Failure
from .listing import shortened
from .output import note
from .tail import polled

# A run is nearly always among a job's first few, and a long page of logs is dear.
_SEARCHES = (3, 50, 2000)
_LAST_LINES = 5
_NO_LOG = (
    "This run has no log. A task keeps one with `keep_log=True`, of the records that its loggers'"
    " levels let through."
)


def find_run(
    client: Client, job: Job, run_id: int | None, attempt: int | None, *, wait: bool
) -> Run:
    """The latest that has started and fits. With `wait`, one that is yet to start will do."""

    def fits(run: Run) -> bool:
        is_chosen = run_id in (None, int(run.run_id)) and attempt in (None, run.attempt)
        return is_chosen and run.started_at is not None

    def may_start() -> bool:
        return client.get(job).status not in FINISHED

    looks = polled(lambda: (wait and not run_id and may_start(), _search(client, job.job_id, fits)))
    for number, (patient, run) in enumerate(looks):
        if run:
            return run
        if not patient:
            break
        if number == 0:
            note("Waiting for a run to start.")
    which = "such run" if run_id or attempt else "run that has started"
    raise Failure(f"the job has no {which} among its latest {_SEARCHES[-1]:,}", Exit.NOT_FOUND)


def show_log(run: Run) -> None:
    printer = _Printer()
    printer.show_new(run)
    if not printer.shown:
        note(_NO_LOG)


def follow_log(client: Client, run: Run) -> None:
    """Progress and the outcome go to stderr."""
    printer, progress, run_id = _Printer(), None, run.run_id
    for now in polled(lambda: _search(client, run.job_id, lambda other: other.run_id == run_id)):
        if now is None:
            raise Failure(f"the run {run_id} is no longer in history", Exit.NOT_FOUND)
        printer.show_new(now)
        if (words := progress_words(now.progress)) and words != progress:
            printer.remark(f"Progress: {words}")
            progress = words
        if now.finished_at:
            if not printer.shown:
                note(_NO_LOG)
            printer.remark(f"Attempt {now.attempt} has ended: {now.status}")
            return


def show_log_end(run: Run, job: str) -> None:
    if run.log:
        click.echo(f"\nThe log of attempt {run.attempt} ends with (`tickwheel runs log {job}`):")
        for line in _harmless(run.log).rstrip("\n").split("\n")[-_LAST_LINES:]:
            click.echo(f"  | {shortened(line, 500)}")


def _search(client: Client, job_id: str, fits: Callable[[Run], bool]) -> Run | None:
    for most in _SEARCHES:
        seen = 0
        for run in client.runs(job_id, limit=most):
            if fits(run):
                return run
            seen += 1
        if seen < most:
            break
    return None


class _Printer:
    """Prints each part of a run's log once. A remark gets a line of its own."""

    def __init__(self) -> None:
        self.shown = 0  # bytes
        self._within_line = False

    def show_new(self, run: Run) -> None:
        if (new := run.log_bytes - self.shown) <= 0:
            return
        kept = (run.log or "").encode()
        if new > len(kept):
            self.remark(f"… {new - len(kept):,} bytes are left out")
        if text := _harmless(kept[-new:].decode(errors="ignore")):
            click.echo(text, nl=False)
            self._within_line = not text.endswith("\n")
        self.shown = run.log_bytes

    def remark(self, text: str) -> None:
        if self._within_line:
            click.echo(err=True)
            self._within_line = False
        note(text)


def _harmless(text: str) -> str:
    """Line ends and tabs stay. Each redrawing of a progress bar becomes a line."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
