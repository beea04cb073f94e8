"""Says in a sentence why a job has not run."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from ..firing.retries import SNOOZED
from ..holds import ALL_TASKS, holds_on
from ..models import (
    WEBHOOK,
    DeadLetter,
    Hold,
    Job,
    JobStatus,
    Limit,
    NodeInfo,
    PerKey,
    Run,
    TaskInfo,
)
from ..problems import quoted
from .phrases import counted, relative

_OVERDUE = "It runs on after its timeout or abort. The worker's log shows where it hangs."


class Finding(NamedTuple):
    tone: Literal["bad", "warn", "busy", "good", "quiet"]
    headline: str
    detail: str = ""
    error: str | None = None  # in the words of the task or the receiver
    see: Literal["workers", "jobs", "dead-letters"] | None = None  # the list that tells more
    task: str | None = None  # whose jobs


_NO_SCHEDULER = Finding(
    "bad",
    "No node has the scheduler role",
    "Nothing starts until one does: run `tickwheel serve` with `scheduler` among its roles.",
    see="workers",
)


def waiting_reason(job: Job) -> str | None:
    """`waiting` tells more than `waitingFor`, but a node of 0.1.0 does not give it."""
    return job.waiting.reason if job.waiting else job.waiting_for


def was_skipped(job: Job) -> bool:
    """Whether it ended unrun, for the way in which the jobs that it follows had ended."""
    run = job.last_run
    skipped = run is not None and (run.status, run.error_code) == ("SKIPPED", "after")
    return skipped and job.status in ("FAILED", "CANCELLED")


def caps_words(caps: Limit | PerKey | None) -> str | None:
    if caps is None:
        return None
    parts = [f"{caps.concurrency:,} at once"] if caps.concurrency else []
    parts += [f"{counted(caps.rate, 'start')} in {caps.per}"] if caps.rate else []
    return " and ".join(parts) or None


def of_job(
    job: Job,
    task: TaskInfo | None,
    limit: Limit | None,
    holds: Sequence[Hold],
    nodes: Sequence[NodeInfo],
    now: datetime,
) -> list[Finding]:
    """What holds the job up, then what went wrong last time. If neither, that all is well."""
    tone: Literal["bad", "warn"] = "bad" if job.unreadable else "warn"
    headline = "Part of this job cannot be read" if job.unreadable else "Warning"
    warnings = [Finding(tone, headline, warning) for warning in job.warnings]
    if job.overdue:
        return [Finding("bad", f"Attempt {job.attempts} is overdue", _OVERDUE, see="workers")]
    if job.last_run and was_skipped(job):
        return [_skipped(job, job.last_run, now), *warnings]
    if job.status == "CANCELLED":
        return [
            Finding("quiet", "Cancelled", "It will not run again. Its history is kept."),
            *warnings,
        ]
    if job.status not in get_args(JobStatus):
        return [Finding("quiet", f"Its status is `{job.status}`"), *warnings]
    findings = [*warnings, *_obstacles(job, task, limit, holds, nodes, now)]
    last = job.last_run
    # Waiting for a retry already tells of the failure.
    if last and last.status != "SUCCEEDED" and not any(finding.error for finding in findings):
        findings.append(_mishap(job, last, now))
    elif job.status == "FAILED" and job.last_failure:
        findings.append(_mishap(job, job.last_failure, now))
    if job.status == "RUNNING":
        return [Finding("busy", f"Attempt {job.attempts} is running"), *findings]
    if findings:
        return findings
    if job.status == "CLAIMED":
        return [Finding("busy", "On its way to a worker")]
    ran = f"The last run succeeded {_ended(last, now)}." if last else "It has not run yet."
    if job.next_run_at is None:
        return [Finding("good", "Finished", ran)]
    return [Finding("good", f"On schedule: next due {relative(job.next_run_at, now)}", ran)]


def with_dead_letter(findings: list[Finding], newest: DeadLetter, now: datetime) -> list[Finding]:
    """A later success must not hide a fire that never succeeded."""
    if newest.error and findings[-1].error == newest.error:
        return [*findings[:-1], findings[-1]._replace(see="dead-letters")]
    headline = f"A fire failed for good {relative(newest.failed_at, now)}"
    return [*findings, Finding("warn", headline, error=newest.error, see="dead-letters")]


def _obstacles(
    job: Job,
    task: TaskInfo | None,
    limit: Limit | None,
    holds: Sequence[Hold],
    nodes: Sequence[NodeInfo],
    now: datetime,
) -> Iterator[Finding]:
    reason, stopping = waiting_reason(job), holds_on(job.type, holds)
    if job.status == "PAUSED":
        yield Finding("warn", "Paused", "Its fires and retries are held until it is resumed.")
    elif job.status in ("SUCCEEDED", "FAILED"):
        return
    elif reason == "hold" and stopping:
        yield from (_on_hold(hold, now) for hold in stopping)
    elif (job.status == "CLAIMED" or reason == "capacity") and (held_up := _held_up(nodes)):
        yield from held_up
    elif not _is_scheduling(nodes):
        yield _NO_SCHEDULER
    elif reason == "worker":
        detail = f"It is due, and no live worker offers `{job.type}`. {_mend(job.type)}"
        yield Finding("bad", "Waiting for a worker", detail, see="workers")
    elif reason == "limit":
        yield Finding("warn", f"Waiting for the limit `{job.limit_name}`", _allowance(job, limit))
    elif reason == "capacity":
        detail = f"The backlog is {task.backlog:,}. {_slots(task)}" if task else ""
        yield Finding("warn", "Waiting for a free slot", detail, see="workers")
    elif reason == "previousRun":
        detail = f"An earlier fire is running or awaits a retry, and `overlap` is `{job.overlap}`."
        yield Finding("warn", "Waiting for the previous run", detail)
    else:
        if reason == "retry":
            yield _retry(job, now)
        elif reason == "jobs" and job.waiting:
            yield Finding("busy", "Waiting for other jobs", _sentence(job.waiting.detail))
        elif reason:
            detail = _sentence(job.waiting.detail) if job.waiting else ""
            yield Finding("warn", f"Waiting for `{reason}`", detail)
        if stopping:
            yield from (_on_hold(hold, now) for hold in stopping)
        elif not (task and task.workers):
            detail = f"The job will wait when it falls due. {_mend(job.type)}"
            yield Finding("warn", f"No worker offers `{job.type}`", detail, see="workers")


def _on_hold(hold: Hold, now: datetime) -> Finding:
    what, argument = f"`{hold.task}`", hold.task
    if hold.task == ALL_TASKS:
        what, argument = "Every task", "--all"
    detail = (
        f"It was put on hold {relative(hold.created_at, now)}."
        f" No fire starts until `tickwheel holds delete {argument}`."
    )
    if hold.task in (ALL_TASKS, WEBHOOK):
        detail += " Alerts are still sent."
    return Finding("warn", f"{what} is on hold", detail)


def _retry(job: Job, now: datetime) -> Finding:
    snooze = job.last_run if job.last_run and _is_snooze(job.last_run) else None
    failure = snooze or job.last_failure
    verb = "snoozed" if snooze else "failed"
    detail = f"Attempt {failure.attempt} {verb} {_ended(failure, now)}." if failure else ""
    # A recurring job's `nextRunAt` is its next occurrence, not its retry.
    if job.next_run_at and not job.schedule.recurring:
        detail += f" The next is due {relative(job.next_run_at, now)}."
    if snooze:
        return Finding("quiet", "Snoozed", detail, snooze.error)
    return Finding("warn", "Waiting to retry", detail, failure.error if failure else None)


def _is_snooze(run: Run) -> bool:
    return run.status == "SKIPPED" and run.error_code == SNOOZED


def _skipped(job: Job, run: Run, now: datetime) -> Finding:
    headline, why = f"Skipped {_ended(run, now)}", _sentence(run.error or "")
    if job.status == "FAILED":
        return Finding("bad", headline, f"{why} A trigger runs it all the same.")
    return Finding("quiet", headline, why)


def _mishap(job: Job, run: Run, now: datetime) -> Finding:
    when = _ended(run, now)
    if _is_snooze(run):
        return Finding("quiet", f"The last attempt snoozed {when}", error=run.error)
    if run.status in ("SKIPPED", "CANCELLED"):
        return Finding("warn", f"The last fire was {run.status.lower()} {when}", error=run.error)
    if job.status == "FAILED":
        detail = f"It gave up {when}, after {counted(run.attempt, 'attempt')}."
        return Finding("bad", "Failed for good", detail, run.error)
    verbs = {"TIMED_OUT": "timed out", "FAILED": "failed"}
    verb = verbs.get(run.status, f"was `{run.status}`")
    return Finding("bad", f"The last attempt {verb} {when}", error=run.error)


def _ended(run: Run, now: datetime) -> str:
    return relative(run.finished_at or now, now)


def _held_up(nodes: Sequence[NodeInfo]) -> list[Finding]:
    troubles = dict.fromkeys(trouble for node in nodes for trouble in node.troubles)
    return [Finding("bad", "Fires are held up", _sentence(why), see="workers") for why in troubles]


def _sentence(text: str) -> str:
    return text and f"{text[:1].upper()}{text[1:]}".removesuffix(".") + "."


def _is_scheduling(nodes: Sequence[NodeInfo]) -> bool:
    return any("scheduler" in node.roles for node in nodes)


def _mend(task: str) -> str:
    if task == WEBHOOK:
        return "Start a node with the `webhooks` role."
    return "Start a worker with `tickwheel worker`, or check the task's name."


def _slots(task: TaskInfo) -> str:
    slots = counted(sum(worker.concurrency for worker in task.workers), "slot")
    return f"{task.running:,} running, on {counted(len(task.workers), 'worker')} with {slots}."


def _allowance(job: Job, limit: Limit | None) -> str:
    if limit is None:
        return ""
    whole, each = caps_words(limit), caps_words(limit.per_key)
    if each is None:
        return f"It allows {whole}, and has {limit.running:,} running."
    caps = f"each key {each}" + (f", and all together {whole}" if whole else "")
    key = f"The job's key is {quoted(job.limit_key)}." if job.limit_key else "The job has no key."
    which = _sentence(job.waiting.detail) if job.waiting else ""
    return f"{which} It allows {caps}, and has {limit.running:,} running. {key}".lstrip()
