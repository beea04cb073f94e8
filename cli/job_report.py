"""One job, written out for someone who wants to know why it did not run."""

from collections.abc import Iterable
from datetime import UTC, datetime

import click

from ..client.answers import Job
from ..client.blocking_client import Client
from ..domain.jobs.options import option_facts
from ..domain.text.diagnosis import Finding, of_job, with_dead_letter
from ..domain.text.phrases import clock, relative
from ..domain.text.printable import printable
from ..domain.text.progress_words import progress_words
from ..domain.text.schedule_words import schedule_words
from ..domain.text.waiting import NAMED
from .connection import holds_of, unless_absent
from .listing import RUN_HEADINGS, json_text, run_row, shortened, status_cell
from .output import say, show_fields, show_table, styled
from .run_log import show_log_end

RECENT_RUNS = 5
_ERROR_LINES = 12
_COLOURS = {"bad": "red", "warn": "yellow", "busy": "cyan", "good": "green"}


def show_report(client: Client, job: Job) -> None:
    now = datetime.now(UTC)
    findings = diagnose(client, job)
    letter = job.status != "CANCELLED" and next(client.dead_letters(job, limit=1), None)
    show_findings(findings[:1])
    if job.status in ("PAUSED", "CANCELLED"):
        for event in client.events(job, limit=20):
            if event.action == job.status.lower():
                say(f"  The key {event.by} {event.action} it {relative(event.at, now)}.")
                break
    show_findings((with_dead_letter(findings, letter, now) if letter else findings)[1:])
    if letter:
        say(f"  To run it again: tickwheel dead-letters replay --job {job.job_id}")
    click.echo()
    runs = list(client.runs(job, limit=RECENT_RUNS))
    latest = next((run for run in runs if run.started_at), None)
    show_fields(_fields(job, now) | {"Progress": latest and progress_words(latest.progress)})
    if job.after:
        click.echo()
        _show_predecessors(client, job.after.jobs)
    if runs:
        click.echo()
        rows = [RUN_HEADINGS, *map(run_row, runs)]
        headings, *rest = ([*row[:5], row[-1]] for row in rows)  # all have this task and job
        show_table(list(map(str, headings)), rest)
    if latest:
        show_log_end(latest, title(job))


def diagnose(client: Client, job: Job) -> list[Finding]:
    task = next((task for task in client.tasks() if task.name == job.type), None)
    limit = None
    if job.limit_name:
        with unless_absent():
            limit = client.get_limit(job.limit_name)
    return of_job(job, task, limit, holds_of(client), client.stats("1m").nodes, datetime.now(UTC))


def show_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        click.echo(styled(printable(finding.headline), _COLOURS.get(finding.tone), bold=True))
        if finding.detail:
            say(f"  {finding.detail}")
        if finding.command:
            say(f"  To end it: {finding.command}")
        lines = (finding.error or "").strip().splitlines()
        if len(lines) > _ERROR_LINES:
            lines = ["… (--json has the whole error)", *lines[-_ERROR_LINES:]]
        for line in lines:
            say(f"  | {shortened(line, 500)}")


def title(job: Job) -> str:
    return job.name or job.job_id


def next_due(job: Job, now: datetime) -> str | None:
    at = job.next_run_at
    return f"{clock(at, job.schedule.timezone)}, {relative(at, now)}" if at else None


def _show_predecessors(client: Client, job_ids: list[str]) -> None:
    rows = []
    for job_id in job_ids[:NAMED]:
        row: list[object] = [job_id, None, "no longer kept"]
        with unless_absent():
            job = client.get(job_id)
            row = [title(job), job.type, status_cell(job.status)]
        rows.append(row)
    show_table(("Follows", "Task", "Status"), rows)
    if (more := len(job_ids) - NAMED) > 0:
        say(f"and {more:,} more (--json has their ids)")


def _fields(job: Job, now: datetime) -> dict[str, object]:
    backoff, cron, last = job.backoff, job.schedule.cron, job.last_run
    waits = (
        f", waiting {backoff.initial}, then {backoff.factor:g} times longer, up to {backoff.max}"
    )
    return {
        "Name": job.name,
        "Id": job.job_id,
        "Status": status_cell(job.status),
        "Task": job.type,
        "Target": job.target and f"{job.method} {job.target}",
        "Headers": ", ".join(job.headers) or None,
        "Signed with": job.signing_secret and "its own secret",
        "Payload": json_text(job.payload, 500) if job.body is None else None,
        "Body": None if job.body is None else shortened(job.body, 500) or "(empty)",
        "Schedule": schedule_words(job),
        "Cron": cron,
        "Next due": next_due(job, now),
        "Labels": ", ".join(map(":".join, job.labels.items())) or None,
        **option_facts(job),
        "Retries": f"{job.max_retries}{waits if job.max_retries else ''}",
        "Last worker": last and last.worker_id,
        "Last trace": last and last.trace_id,
        "Created": job.created_at,
        "Changed": job.updated_at if job.version > 1 else None,
    }
