"""How an attempt or a fire ends: a history row, then a retry, a dead letter or nothing more."""

from datetime import datetime

from msgspec import Struct

from ..models import JobStatus, RunStatus
from ..wire import Report
from .retries import MAX_LOSSES, RetryPolicy, is_excused, is_misfit, retry_delay
from .settling import Skip
from .turns import FireState, waiting_state


class Ending(Struct, gc=False):
    job_id: str
    scheduled_for: datetime
    fence: int | None  # None for a fire that is not leased
    status: RunStatus
    result: str | None = None
    result_truncated: bool = False
    error: str | None = None
    error_code: str | None = None
    occurrences: int = 1
    retry_in: float | None = None  # seconds
    retry_state: FireState | None = None
    lost: bool = False
    dead: bool = False
    excused: bool = False
    misfit: bool = False
    ends_as: JobStatus | None = None  # the job's status if this ends it, in place of the usual


def reported(report: Report) -> Ending:
    outcome = report.outcome
    return Ending(
        job_id=report.job_id,
        scheduled_for=report.scheduled_for,
        fence=report.fence,
        status="SKIPPED" if outcome.snoozed else outcome.status,
        result=outcome.result,
        result_truncated=outcome.result_truncated,
        error=outcome.error,
        error_code=outcome.error_code,
    )


def failed(
    report: Report,
    policy: RetryPolicy,
    *,
    attempts: int,
    losses: int,
    misfits: int,
    dropped: bool,
    paused: bool,
    chance: float,
) -> Ending:
    """A fire is `dropped` if its job was cancelled or rescheduled while it ran."""
    ending = reported(report)
    ending.error = ending.error or "no reason was given"
    ending.excused, ending.misfit = is_excused(report.outcome), is_misfit(report.outcome)
    ending.lost = report.outcome.lost and not ending.excused
    if dropped:
        if report.outcome.snoozed:
            ending.error += "; its job was cancelled or rescheduled, so it does not run again"
        return ending
    ending.retry_in = retry_delay(report.outcome, policy, attempts, losses, chance, misfits)
    if ending.retry_in is not None:
        ending.retry_state = waiting_state(paused=paused)
        return ending
    ending.dead = True
    if ending.lost:
        ending.error += f"; given up after {MAX_LOSSES} such losses"
    return ending


def skipped(job_id: str, skip: Skip) -> Ending:
    return Ending(
        job_id=job_id,
        scheduled_for=skip.first,
        fence=None,
        status="SKIPPED",
        error=skip.explanation(),
        error_code=skip.reason,
        occurrences=skip.occurrences,
    )


def cancelled(job_id: str, scheduled_for: datetime, why: str, occurrences: int = 1) -> Ending:
    return Ending(
        job_id=job_id,
        scheduled_for=scheduled_for,
        fence=None,
        status="CANCELLED",
        error=why,
        error_code="cancelled",
        occurrences=occurrences,
    )
