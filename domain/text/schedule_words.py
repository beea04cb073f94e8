"""A schedule in plain English."""

from datetime import timedelta

from msgspec import to_builtins

from ..models import After, Job
from ..problems import Invalid
from ..schedule import Schedule, normalise
from ..timing.durations import Duration, parse_duration, parse_interval
from ..timing.times import parse_as_typed
from ..timing.zones import zone
from .cron_words import cron_in_words
from .phrases import counted, ordinal

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def schedule_words(job: Job) -> str:
    """Never raises: the job may have a time zone or a notation that this release does not know."""
    if "schedule" in job.unreadable:
        return "Cannot be read"
    try:
        if job.after:
            return _following(job.schedule, job.after)
        return in_words(job.schedule)
    except Invalid:
        return ", ".join(f"{key} {value}" for key, value in to_builtins(job.schedule).items())


def _following(schedule: Schedule, after: After) -> str:
    own = in_words(schedule) + " at the earliest" if schedule.run_at or schedule.delay else "Once"
    count = len(after.jobs)
    if count == 1:
        return f"{own}, when the job that it follows has {after.when}"
    if after.when == "failed":
        return f"{own}, when the {count:,} jobs that it follows have finished, if one failed"
    return f"{own}, when the {count:,} jobs that it follows have {after.when}"


def in_words(schedule: Schedule) -> str:
    """Such as "At 08:00, Monday to Friday (Europe/Berlin)". Raises Invalid for a bad schedule."""
    schedule = normalise(schedule)
    if schedule.run_at is not None:
        return f"Once, at {_moment(schedule.run_at, 'UTC')} UTC"
    if schedule.delay is not None:
        return f"Once, after {_duration(schedule.delay)}"
    if not schedule.recurring:
        return "Once, straight away"

    timezone = schedule.timezone or "UTC"
    parts = [cron_in_words(schedule.cron) if schedule.cron else _every(schedule, timezone)]
    if schedule.start_at:
        parts.append(f"from {_moment(schedule.start_at, timezone)}")
    if schedule.end_at:
        parts.append(f"until {_moment(schedule.end_at, timezone)}")
    if schedule.count:
        parts.append("once only" if schedule.count == 1 else f"{schedule.count:,} times in all")
    if schedule.jitter:
        parts.append(f"up to {_duration(schedule.jitter)} later")
    text = ", ".join(parts)
    if schedule.timezone or schedule.start_at or schedule.end_at:
        text += f" ({timezone})"
    return text[0].upper() + text[1:]


def _every(schedule: Schedule, timezone: str) -> str:
    months, days, elapsed = parse_interval(schedule.every or "", "every")
    if elapsed:
        length = _length(elapsed, _UNITS[1:])
    elif days:
        length = counted(days, "day") if days % 7 else counted(days // 7, "week")
    else:
        length = counted(months, "month") if months % 12 else counted(months // 12, "year")
    text = "every " + (length.removeprefix("1 ") if length.count(" ") == 1 else length)
    if months % 12 and schedule.start_at:
        day = int(_moment(schedule.start_at, timezone)[8:10])
        text += f" on the {ordinal(day)}" + (" or a shorter month's last day" if day > 28 else "")
    return text


def _duration(value: Duration) -> str:
    return _length(parse_duration(value, "schedule"), _UNITS)


def _length(length: timedelta, units: tuple[tuple[str, int], ...]) -> str:
    parts = []
    for unit, seconds in units:
        amount, length = divmod(length, timedelta(seconds=seconds))
        if amount:
            parts.append(counted(amount, unit))
    if length or not parts:
        parts.append(counted(length.total_seconds(), "second"))
    return " ".join(parts)


def _moment(text: str, timezone: str) -> str:
    time = parse_as_typed(text, "schedule")
    wall = time.astimezone(zone(timezone)) if time.tzinfo else time
    return f"{wall:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
