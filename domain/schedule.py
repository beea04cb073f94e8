"""A job's schedule as users write it, and its canonical form."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta

from .problems import Invalid
from .timing.cron import parse_cron
from .timing.cron_fields import canonical_cron
from .timing.durations import (
    Duration,
    format_duration,
    format_interval,
    parse_duration,
    parse_interval,
)
from .timing.times import format_time, parse_as_typed, parse_time
from .timing.zones import zone

_MOST_COUNT = 2**31 - 1


class Schedule(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, kw_only=True):
    """When a job fires: one of `runAt`, `delay`, `cron` and `every`, or none of them for now."""

    run_at: Annotated[
        str | None,
        Meta(
            description="Fire once at this time, or now if it is past. "
            "Without a UTC offset it needs `timezone`.",
            examples=["2027-03-01T09:00:00Z"],
        ),
    ] = None
    delay: Annotated[
        Duration | None, Meta(description="Fire once, this long from now.", examples=["15m"])
    ] = None
    cron: Annotated[
        str | None,
        Meta(
            description="Fire by this cron expression: five fields, or six with seconds first.",
            examples=["0 8 * * 1-5"],
        ),
    ] = None
    every: Annotated[
        Duration | None,
        Meta(
            description="Fire at this interval of at least a second. "
            "Whole days, weeks, months and years keep the local time of day.",
            examples=["90m", "1mo"],
        ),
    ] = None
    timezone: Annotated[
        str | None,
        Meta(
            description="The IANA zone of `cron` and `every` (default UTC), "
            "and of times without an offset.",
            examples=["Europe/Berlin"],
        ),
    ] = None
    start_at: Annotated[
        str | None,
        Meta(description="No occurrence before this time. `every` counts its intervals from it."),
    ] = None
    end_at: Annotated[str | None, Meta(description="No occurrence after this time.")] = None
    count: Annotated[int | None, Meta(description="End after this many occurrences.")] = None
    jitter: Annotated[
        Duration | None,
        Meta(description="Delay every occurrence by the job's own fixed offset, up to this long."),
    ] = None

    @property
    def recurring(self) -> bool:
        return self.cron is not None or self.every is not None


class ScheduleRequest(Schedule, frozen=True, forbid_unknown_fields=True):
    """When a job fires: one of `runAt`, `delay`, `cron` and `every`, or none of them for now."""

    # Only a request refuses unknown keys: a later release may have written a row or an answer.


def normalise(schedule: Schedule) -> Schedule:
    """Checks all that needs no clock, and gives the form in which equal schedules compare equal."""
    kinds = _given(
        runAt=schedule.run_at, delay=schedule.delay, cron=schedule.cron, every=schedule.every
    )
    if len(kinds) > 1:
        raise Invalid(f"`schedule` has both `{kinds[0]}` and `{kinds[1]}`: keep one of them")
    tz = None if schedule.timezone is None else zone(schedule.timezone)
    return _recurring(schedule, tz) if schedule.recurring else _one_off(schedule, tz)


def _one_off(schedule: Schedule, tz: ZoneInfo | None) -> Schedule:
    if options := _given(
        startAt=schedule.start_at,
        endAt=schedule.end_at,
        count=schedule.count,
        jitter=schedule.jitter,
    ):
        raise Invalid(
            f"`{options[0]}` applies only to a recurring schedule: "
            "remove it, or use `cron` or `every`"
        )
    if schedule.run_at is not None:
        return Schedule(run_at=format_time(_instant(schedule.run_at, "runAt", tz)))
    if tz is not None:
        raise Invalid("`timezone` applies only to `runAt`, `cron` and `every`: remove it")
    if schedule.delay is not None:
        return Schedule(delay=format_duration(parse_duration(schedule.delay, "delay")))
    return Schedule()


def _recurring(schedule: Schedule, tz: ZoneInfo | None) -> Schedule:
    start = None if schedule.start_at is None else _instant(schedule.start_at, "startAt", tz)
    end = None if schedule.end_at is None else _instant(schedule.end_at, "endAt", tz)
    if start and end and end <= start:
        raise Invalid(
            f"`endAt` ({format_time(end)}) must be later than `startAt` ({format_time(start)})"
        )
    count = schedule.count
    if count is not None and (type(count) is not int or not 1 <= count <= _MOST_COUNT):
        raise Invalid(f"`count` must be a whole number from 1 to {_MOST_COUNT}")
    jitter = None if schedule.jitter is None else parse_duration(schedule.jitter, "jitter")

    tz = tz or zone("UTC")
    cron = every = None
    timezone: str | None = tz.key
    start_at = format_time(start) if start else None
    if schedule.cron is not None:
        parse_cron(schedule.cron, tz)
        cron = canonical_cron(schedule.cron)
    elif schedule.every is not None:
        interval = parse_interval(schedule.every, "every")
        every = format_interval(interval)
        if interval.elapsed:
            timezone = None
        elif schedule.start_at and start:
            # As an instant, a skipped wall time would lose the time of day that later days keep.
            typed = parse_as_typed(schedule.start_at, "startAt")
            if typed.tzinfo is None and typed != start.astimezone(tz).replace(tzinfo=None):
                start_at = typed.isoformat()
    return Schedule(
        cron=cron,
        every=every,
        timezone=timezone,
        start_at=start_at,
        end_at=format_time(end) if end else None,
        count=count,
        jitter=format_duration(jitter) if jitter else None,
    )


def _instant(text: str, field: str, tz: ZoneInfo | None) -> datetime:
    try:
        return parse_time(text, field, tz)
    except Invalid as problem:
        if tz is None and parse_as_typed(text, field).tzinfo is None:
            raise Invalid(f"{problem.detail}, or give the schedule a `timezone`") from None
        raise


def _given(**fields: object) -> list[str]:
    return [name for name, value in fields.items() if value is not None]
