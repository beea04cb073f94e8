"""Whether saving a form would run the job at once, without its user having said so."""

from datetime import datetime, timedelta

from msgspec import UNSET

from ....domain.firing.settling import GRACE
from ....domain.jobs.given import given_in
from ....domain.problems import Invalid
from ....domain.requests import JobRequest
from ....domain.schedule import Schedule, normalise
from ....domain.text.phrases import clock, relative
from ....domain.timing.calendars import coming_times, one_off_time
from ...service.drafts import Edited

# Enter may be pressed before the form is complete, and this is too soon to put that right.
_SOON = timedelta(minutes=1)


def why_at_once(
    request: JobRequest, job: Edited | None, now: datetime, *, by_enter: bool
) -> str | None:
    """The reason, if it would. Choosing Now and then the button is saying so."""
    was_paused = job is not None and job.stored.paused
    if (was_paused if request.paused is UNSET else request.paused) or (job and job.stored.finished):
        return None
    if not request.schedule:
        return _of_what_is_due(request, job, now) if job else None
    try:
        schedule = normalise(request.schedule)
    except Invalid:
        return None
    then = "at once"
    if request.after or (job and job.stored.is_follower):
        then = "as soon as the jobs that it follows have finished"
    if schedule == Schedule():
        return f"the job would run {then}" if by_enter else None
    if schedule.run_at and (at := one_off_time(schedule, now)) <= now:
        time = clock(at, request.schedule.timezone)
        return f"{time} is in the past ({relative(at, now)}), so the job would run {then}"
    # A schedule never reaches back before the moment it is set, whatever its start and `catchUp`.
    first = next(coming_times(schedule, now, 1), None)
    if first is None or first - now > (_SOON if by_enter else timedelta()):
        return None
    return f"the job would run {then if first <= now else relative(first, now)}"


def _of_what_is_due(request: JobRequest, job: Edited, now: datetime) -> str | None:
    """For an edit that leaves the schedule alone, and may let loose a fire that is overdue."""
    stored, view = job.stored, job.view
    if stored.paused:
        schedule = stored.definition.schedule
        if not schedule.recurring and one_off_time(schedule, stored.anchor) <= now:
            return "the job is due, so it would run as soon as it is no longer paused"
        return None
    is_late = view.next_run_at is not None and view.next_run_at < now - GRACE
    is_stuck = view.waiting is not None and view.waiting.reason == "worker"
    if (is_late or is_stuck) and given_in(request) & {"type", "catch_up", *stored.unreadable}:
        return "the job has fires that are overdue, which this change may run at once"
    return None
