"""`jobs trigger` and `jobs backfill`, which add fires, and waiting for what becomes of a fire."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import click

from ..client.answers import Job, Run
from ..client.blocking_client import Client
from ..client.errors import TickwheelError
from ..domain.models import FINISHED, Backfilled
from ..domain.text.diagnosis import Finding, waiting_reason
from ..domain.text.phrases import clock, counted, span
from . import flags
from .connection import Exit, Failure, connect
from .job_report import diagnose, show_findings, title
from .listing import json_text
from .output import json_option, note, say, show_json
from .progress import progress
from .tail import Tail

_CHECK_SECONDS = 3

wait_option = click.option(
    "--wait", is_flag=True, help="Wait for the first attempt. Exits with 7 unless it succeeds."
)


@click.command()
@flags.job_argument
@flags.key_option
@wait_option
@json_option
def trigger(job: str, idempotency_key: str | None, wait: bool, as_json: bool) -> None:
    """Add one fire, due now. The schedule goes on as before."""
    client = connect()
    found = client.get(job)
    fire = client.trigger(found, idempotency_key=idempotency_key)
    if not as_json:
        say(f"Triggered {title(found)}: fire {fire.fire_id}")
    elif not wait:
        show_json(fire)
    if wait:
        tail = Tail(partial(client.runs, found), since=fire.scheduled_for - timedelta(seconds=1))
        await_outcome(client, found, tail, fire.fire_id, as_json)


@click.command()
@flags.job_argument
@click.option("--since", required=True, metavar="TIME", help="A time, a date, or how long ago.")
@click.option("--until", default="now", show_default=True, metavar="TIME", help="Not included.")
@click.option("--force", is_flag=True, help="Also run occurrences that succeeded before.")
@click.option("--dry-run", is_flag=True, help="Only list the occurrences.")
@click.option("--wait", is_flag=True, help="Wait for each one's first attempt, showing progress.")
@json_option
def backfill(
    job: str, since: str, until: str, force: bool, dry_run: bool, wait: bool, as_json: bool
) -> None:
    """Run a recurring job's past occurrences. Times without an offset are in the job's zone."""
    if wait and dry_run:
        raise click.UsageError("a dry run has nothing to wait for")
    client = connect()
    found = client.get(job)
    timezone = found.schedule.timezone
    start, end = flags.moment(since, "--since", timezone), flags.moment(until, "--until", timezone)
    if end <= start:
        raise click.UsageError("--since must be earlier than --until")
    tail = Tail(partial(client.runs, found)) if wait else None
    done = client.backfill(found, start, end, force=force, dry_run=dry_run)
    if as_json:
        show_json(done)
    else:
        _show_backfilled(done, timezone)
    if tail and done.count:
        _await_backfill(client, found, tail, done, min(end, datetime.now(UTC)))


def await_outcome(client: Client, job: Job, tail: Tail, fire_id: str | None, as_json: bool) -> None:
    """Shows the first run of the fire, or of any if `fire_id` is None."""
    with progress("Waiting", None):
        run = next(run for run in _runs(client, job, tail) if fire_id in (None, run.fire_id))
    if as_json:
        show_json(run)
    else:
        headline: str = run.status
        if run.started_at and run.finished_at:
            headline += f" after {span((run.finished_at - run.started_at).total_seconds())}"
        if run.result_truncated:
            headline += ", and only this part of its result was kept"
        good, result = run.status == "SUCCEEDED", json_text(run.result, 20_000) or ""
        show_findings([Finding("good" if good else "bad", headline, result, run.error)])
    if run.status != "SUCCEEDED":
        click.get_current_context().exit(Exit.UNWELL)


def _runs(client: Client, job: Job, tail: Tail) -> Iterator[Run]:
    """The job's runs as they finish. It ends if no more can come."""
    watch = _Watch(client, job)
    for runs in tail.polls(pause=watch.await_change):
        # A fire that is snoozed has its outcome still to come.
        yield from (run for run in runs if (run.status, run.error_code) != ("SKIPPED", "snoozed"))
        if watch.has_ended:
            message = f"the job is {watch.job.status}, and has no more runs to wait for"
            raise Failure(message, Exit.UNWELL)


class _Watch:
    """Waits on the server for a job's end, and says meanwhile what holds it up.

    The waits are short, because an attempt can end without its job: before a retry, or if the
    job recurs.
    """

    def __init__(self, client: Client, job: Job) -> None:
        self.job = job
        self.has_ended = False
        self._client = client
        self._has_finished = False  # which it can have while an attempt goes on, after a cancel
        self._checked = time.monotonic()
        self._said: set[str | None] = set()

    def await_change(self, step: float) -> None:
        """Returns when history may have more: at once if the job finishes, else within `step`."""
        before = self.job
        try:
            while True:
                self.job = job = self._next_look(step)
                self._has_finished = job.status in FINISHED
                if self._has_finished:
                    self.has_ended = not any(self._client.runs(job, status="RUNNING", limit=1))
                    return
                if job.last_run != before.last_run:
                    return
                self._explain()
        except TickwheelError:  # the next poll meets the same error, and deals with it
            time.sleep(step)

    def _next_look(self, step: float) -> Job:
        if not self._has_finished:
            until = time.monotonic() + step
            try:
                job = self._client.get(self.job, wait=step)
            except TickwheelError as error:
                # A node of 0.1.0 has no `wait`, and another may have no room for one.
                if error.code not in ("invalid", "wait_quota", "unavailable"):
                    raise
            else:
                if job.status in FINISHED or (step := until - time.monotonic()) <= 0:
                    return job
        time.sleep(step)
        return self._client.get(self.job)

    def _explain(self) -> None:
        if time.monotonic() - self._checked < _CHECK_SECONDS:
            return
        self._checked = time.monotonic()
        if ((reason := waiting_reason(self.job)) or self.job.paused) and reason not in self._said:
            self._said.add(reason)
            finding = diagnose(self._client, self.job)[0]
            note(f"{finding.headline}. {finding.detail}")


def _await_backfill(client: Client, job: Job, tail: Tail, done: Backfilled, end: datetime) -> None:
    """The answer lists only the first occurrences; the others lie between those and `end`."""
    listed, succeeded = set(done.occurrences), dict[datetime, bool]()
    is_cut = done.count > len(listed)
    with progress("Backfilling", done.count) as advance:
        for run in _runs(client, job, tail):
            at = run.scheduled_for
            if at not in succeeded and (
                at in listed or (is_cut and done.occurrences[-1] < at < end)
            ):
                succeeded[at] = run.status == "SUCCEEDED"
                advance(1)
            if len(succeeded) == done.count:
                break
    if failed := done.count - sum(succeeded.values()):
        message = f"{failed:,} of {done.count:,} did not succeed at the first attempt"
        raise Failure(f"{message}: see `tickwheel runs list {title(job)}`", Exit.UNWELL)
    note(f"All {done.count:,} succeeded.")


def _show_backfilled(done: Backfilled, timezone: str | None) -> None:
    say(f"{'Would run' if done.dry_run else 'Running'} {counted(done.count, 'occurrence')}.")
    if done.already_succeeded:
        say(f"Left out {done.already_succeeded:,} that succeeded before; --force runs them again.")
    if done.already_waiting:
        say(f"Left out {done.already_waiting:,} already waiting or running.")
    if done.dry_run:
        for at in done.occurrences:
            say(f"  {clock(at, timezone)}")
        if more := done.count - len(done.occurrences):
            say(f"  and {more:,} more")
