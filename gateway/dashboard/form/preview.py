"""When the job would run, by what the form holds."""

from typing import Any

from ....domain.problems import Invalid
from ....domain.requests import PreviewRequest
from ....domain.schedule import Schedule, normalise
from ....domain.timing.calendars import one_off_time
from ....domain.timing.times import parse_time
from ....domain.timing.zones import zone
from ...service.drafts import Edited
from ..visit import Visit
from .controls import Texts
from .mistakes import reworded
from .reading import Reading
from .texts import AS_STORED

_SHOWN = 5


async def preview_of(visit: Visit, texts: Texts, job: Edited | None) -> dict[str, Any]:
    """The values of `form/preview.html`."""
    if texts["when"] == AS_STORED:
        return {"instead": "the stored schedule cannot be read here, and is left as it is"}
    reading = Reading(texts)
    if (request := reading.schedule()) is None or reading.mistakes:
        return {"instead": reading.mistakes[0].detail, "is_wrong": reading.is_complete}
    try:
        answer = await visit.service.reads.preview(
            visit.call, PreviewRequest(request, count=_SHOWN)
        )
    except Invalid as problem:
        return {"instead": reworded(problem.detail), "is_wrong": True}
    schedule = normalise(request)
    times, warnings, notes = answer.next, answer.warnings, []
    if job and is_same_schedule(request, job):
        notes.append("the schedule stays as it is")
        times = await visit.service.reads.next_fires(visit.call, job.stored.id, _SHOWN)
        times = times or ([job.view.next_run_at] if job.view.next_run_at else [])
    else:
        warnings += _warnings(visit, schedule, job, has_times=bool(times))
        if schedule.run_at:  # as it was typed, even if that is past
            times = [one_off_time(schedule, visit.now)]
        if job and (schedule.every or schedule.delay or schedule.count):
            notes.append("a changed schedule counts from the moment that it is saved")
        tz = zone(schedule.timezone or "UTC")
        if schedule.start_at and parse_time(schedule.start_at, "startAt", tz) < visit.now:
            notes.append("the start is in the past, and what lies before now is not made up for")
    if texts["after"].strip():
        notes.append("it also waits for the jobs that it follows")
    if texts["paused"]:
        notes.append("nothing runs while the job is paused")
    return {
        "schedule": schedule,
        "times": times,
        "timezone": schedule.timezone or request.timezone,
        "warnings": warnings,
        "notes": notes,
    }


def is_same_schedule(schedule: Schedule, job: Edited) -> bool:
    """In whatever spelling."""
    stored = job.stored
    try:
        return "schedule" not in stored.unreadable and (
            normalise(schedule) == stored.definition.schedule
        )
    except Invalid:
        return False


def _warnings(
    visit: Visit, schedule: Schedule, job: Edited | None, *, has_times: bool
) -> list[str]:
    warnings = []
    if not has_times:
        warnings.append("the schedule has no occurrence from now on")
    if schedule.run_at and one_off_time(schedule, visit.now) <= visit.now:
        warnings.append("that time is in the past, so the job would be due at once")
    if job and job.stored.definition.schedule.recurring and not schedule.recurring:
        warnings.append("the job would no longer recur: it would run once, and end")
    return warnings
