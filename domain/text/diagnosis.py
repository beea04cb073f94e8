"""Says in a sentence why a job has not run."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from ..firing.retries import SNOOZED
from ..firing.stories import Retry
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
from .figures import distance
from .phrases import clock, counted, relative

RUNS_ON = "It runs on after its timeout or abort. The worker's log shows where it hangs."


class Finding(NamedTuple):
    tone: Literal["bad", "warn", "busy", "good", "quiet"]
    headline: str
    detail: str = ""
    error: str | None = None  # in the words of the task or the receiver
    # The list that tells more.
    see: Literal["workers", "dead-letters", "limit", "holds"] | None = None
    task: str | None = None  # whose hold
    run: Run | None = None  # whose error
    command: str | None = None  # that ends it, for a reader who has no button


NO_SCHEDULER = Finding(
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
    retry: Retry | None = None,
) -> list[Finding]:
    """What holds the job up, then what went wrong last time. If neither, that all is well.

    Without `retry`, only a one-off's next attempt has a time.
    """
    tone: Literal["bad", "warn"] = "bad" if job.unreadable else "warn"
    headline = "Part of this job cannot be read" if job.unreadable else "Warning"
    warnings = [Finding(tone, headline, warning) for warning in job.warnings]
    if job.overdue:
        return [overdue(job.attempts), *_setbacks(job, retry, now)]
    if job.last_run and was_skipped(job):
        return [_skipped(job, job.last_run, now), *warnings]
    if job.status == "CANCELLED":
        return [
            Finding("quiet", "Cancelled", "It will not run again. Its history is kept."),
            *warnings,
        ]
    if job.status not in get_args(JobStatus):
        return [Finding("quiet", f"Its status is `{job.status}`"), *warnings]
    waits, setbacks = (
        list(obstacles(job, task, limit, holds, nodes, now)),
        _setbacks(job, retry, now),
    )
    findings = warnings + (setbacks + waits if waiting_reason(job) == "retry" else waits + setbacks)
    last = job.last_run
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
    told = [bool(finding.run and finding.run.fire_id == newest.fire_id) for finding in findings]
    if any(told):
        return [
            f._replace(see="dead-letters") if it else f
            for f, it in zip(findings, told, strict=True)
        ]
    headline = f"A fire failed for good {relative(newest.failed_at, now)}"
    return [*findings, Finding("warn", headline, error=newest.error, see="dead-letters")]


def overdue(attempt: int) -> Finding:
    return Finding("bad", f"Attempt {attempt} is overdue", RUNS_ON, see="workers")


def obstacles(
    job: Job,
    task: TaskInfo | None,
    limit: Limit | None,
    holds: Sequence[Hold],
    nodes: Sequence[NodeInfo],
    now: datetime,
) -> Iterator[Finding]:
    """What keeps the job's fires from starting, or will. A retry's wait is none."""
    reason, stopping = waiting_reason(job), holds_on(job.type, holds)
    if job.status == "PAUSED":
        yield Finding("warn", "Paused", "Its fires and retries are held until it is resumed.")
    elif job.status in ("SUCCEEDED", "FAILED"):
        return
    elif reason == "hold" and stopping:
        yield from (on_hold(hold, now) for hold in stopping)
    elif (job.status == "CLAIMED" or reason == "capacity") and (held_up := stoppages_of(nodes)):
        yield from held_up
    elif not is_scheduling(nodes):
        yield NO_SCHEDULER
    elif reason == "worker":
        detail = f"It is due, and no live worker offers `{job.type}`. {how_to_offer(job.type)}"
        yield Finding("bad", "Waiting for a worker", detail, see="workers")
    elif reason == "limit" or (reason == "capacity" and _is_the_bottleneck(limit, task)):
        headline = f"Waiting for the limit `{job.limit_name}`"
        yield Finding("warn", headline, _allowance(job, limit), see="limit")
    elif reason == "capacity":
        detail = f"The backlog is {task.backlog:,}. " if task and task.backlog else ""
        detail += _slots(task) if task else ""
        if task and _has_room(task):
            detail += " Slots are shared with the workers' other tasks, and with other tenants."
        yield Finding("warn", "Waiting for a free slot", detail, see="workers")
    elif reason == "previousRun":
        detail = f"An earlier fire is running or awaits a retry, and `overlap` is `{job.overlap}`."
        yield Finding("warn", "Waiting for the previous run", detail)
    else:
        if reason == "jobs" and job.waiting:
            yield Finding("busy", "Waiting for other jobs", _sentence(job.waiting.detail))
        elif reason and reason != "retry":
            detail = _sentence(job.waiting.detail) if job.waiting else ""
            yield Finding("warn", f"Waiting for `{reason}`", detail)
        if stopping:
            yield from (on_hold(hold, now) for hold in stopping)
        elif not (task and task.workers):
            detail = f"The job will wait when it falls due. {how_to_offer(job.type)}"
            yield Finding("warn", f"No worker offers `{job.type}`", detail, see="workers")


def on_hold(hold: Hold, now: datetime) -> Finding:
    what, argument = f"`{hold.task}`", hold.task
    if hold.task == ALL_TASKS:
        what, argument = "Every task", "--all"
    detail = f"It was put on hold {relative(hold.created_at, now)}."
    detail += " No fire starts until the hold is lifted."
    if hold.task in (ALL_TASKS, WEBHOOK):
        detail += " Alerts are still sent."
    headline, command = f"{what} is on hold", f"tickwheel holds delete {argument}"
    return Finding("warn", headline, detail, see="holds", task=hold.task, command=command)


def _setbacks(job: Job, retry: Retry | None, now: datetime) -> list[Finding]:
    """The failure stays in view, however many fires have been skipped since."""
    last, failure, found = job.last_run, job.last_failure, []
    if retry:
        found.append(retrying(retry.after, retry.due_at, job.schedule.timezone, now))
    elif waiting_reason(job) == "retry":
        # A recurring job's `nextRunAt` is its next occurrence, not its retry.
        due_at = None if job.schedule.recurring else job.next_run_at
        after = last if last and _is_snooze(last) else failure
        found.append(retrying(after, due_at, job.schedule.timezone, now))
    told = {finding.run.run_id for finding in found if finding.run}
    for run in (failure if job.failing or job.status == "FAILED" else None, last):
        if run and run.status != "SUCCEEDED" and run.run_id not in told:
            told.add(run.run_id)
            found.append(_mishap(job, run, now)._replace(run=run))
    return found


def retrying(
    after: Run | None, due_at: datetime | None, timezone: str | None, now: datetime
) -> Finding:
    snoozed = after is not None and _is_snooze(after)
    detail = f"Attempt {after.attempt} {how_it_ended(after)} {_ended(after, now)}." if after else ""
    if due_at:
        verb = "is" if due_at >= now else "fell"
        subject = "The next" if after else "The next attempt"
        detail += f" {subject} {verb} due {distance(due_at, now)}, at {moment(due_at, timezone)}."
    headline = "Snoozed" if snoozed else "Waiting to retry"
    error = after.error if after else None
    return Finding("quiet" if snoozed else "warn", headline, detail.lstrip(), error, run=after)


def how_it_ended(run: Run) -> str:
    if _is_snooze(run):
        return "snoozed"
    if run.status == "CANCELLED" and run.started_at:
        return "was aborted"
    verbs = {"SUCCEEDED": "succeeded", "FAILED": "failed", "TIMED_OUT": "timed out"}
    verbs |= {"SKIPPED": "was skipped", "CANCELLED": "was cancelled"}
    return verbs.get(run.status, f"was `{run.status}`")


def moment(time: datetime, timezone: str | None) -> str:
    local = clock(time, timezone)
    return local if local == clock(time) else f"{local} ({clock(time)})"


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
        return Finding("warn", f"The last fire {how_it_ended(run)} {when}", error=run.error)
    if job.status == "FAILED":
        detail = f"It gave up {when}, after {counted(run.attempt, 'attempt')}."
        return Finding("bad", "Failed for good", detail, run.error)
    return Finding("bad", f"The last attempt {how_it_ended(run)} {when}", error=run.error)


def _ended(run: Run, now: datetime) -> str:
    return relative(run.finished_at or now, now)


def stoppages_of(nodes: Sequence[NodeInfo]) -> list[Finding]:
    troubles = dict.fromkeys(trouble for node in nodes for trouble in node.troubles)
    return [Finding("bad", "Fires are held up", _sentence(why), see="workers") for why in troubles]


def _sentence(text: str) -> str:
    return text and f"{text[:1].upper()}{text[1:]}".removesuffix(".") + "."


def is_scheduling(nodes: Sequence[NodeInfo]) -> bool:
    return any("scheduler" in node.roles for node in nodes)


def how_to_offer(task: str) -> str:
    if task == WEBHOOK:
        return "Start a node with the `webhooks` role."
    return "Start a worker with `tickwheel worker`, or check the task's name."


def _slots(task: TaskInfo) -> str:
    slots = counted(sum(worker.concurrency for worker in task.workers), "slot")
    return f"{task.running:,} running, on {counted(len(task.workers), 'worker')} with {slots}."


def _has_room(task: TaskInfo) -> bool:
    return task.running < sum(worker.concurrency for worker in task.workers)


def _is_the_bottleneck(limit: Limit | None, task: TaskInfo | None) -> bool:
    """A limit with a long line has room for a moment after each start that it allows."""
    if not (limit and limit.waiting and task and _has_room(task)):
        return False
    return bool(limit.running or limit.rate or (limit.per_key and limit.per_key.rate))


def _allowance(job: Job, limit: Limit | None) -> str:
    if limit is None:
        return ""
    whole, each = caps_words(limit), caps_words(limit.per_key)
    if each is None:
        return f"It allows {whole}, and has {limit.running:,} running."
    caps = f"each key {each}" + (f", and all together {whole}" if whole else "")
    key = f"The job's key is {quoted(job.limit_key)}." if job.limit_key else "The job has no key."
    which = _sentence(job.waiting.detail) if job.waiting and job.waiting.reason == "limit" else ""
    return f"{which} It allows {caps}, and has {limit.running:,} running. {key}".lstrip()
