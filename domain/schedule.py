"""A job's schedule as users write it, and its canonical form."""

from datetime import datetime
from operator import attrgetter
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from .problems import Invalid, Mistakes, Problem
from .timing.cron import parse_cron
from .timing.cron_fields import canonical_cron
from .timing.dialects import interval_in, own_cron, split_zone, time_in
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
# For a cron that is refused, so that the other fields can still be checked.
_STAND_IN = "@daily"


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
            description="Fire by this cron expression: five fields, or six with seconds first. "
            "AWS's `cron(...)` and `rate(...)`, `@every` and a `CRON_TZ=` prefix are read too.",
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


_BESIDE_RUN_AT = attrgetter(*(name for name in Schedule.__struct_fields__ if name != "run_at"))
_NOTHING_BESIDE = _BESIDE_RUN_AT(Schedule())


def normalise(schedule: Schedule) -> Schedule:
    """Checks all that needs no clock, and gives the form in which equal schedules compare equal."""
    # The usual one in large batches, which has only one thing to check.
    if isinstance(text := schedule.run_at, str) and _BESIDE_RUN_AT(schedule) == _NOTHING_BESIDE:
        try:
            return Schedule(run_at=format_time(parse_time(text, "runAt")))
        except Invalid:
            pass  # it is in another notation, or is put into words below
    found = Mistakes()
    try:
        kinds = _given(
            runAt=schedule.run_at, delay=schedule.delay, cron=schedule.cron, every=schedule.every
        )
        if len(kinds) > 1:
            raise Invalid(f"`schedule` has both `{kinds[0]}` and `{kinds[1]}`: keep one of them")
        schedule = found.of(in_own_notation, schedule) or replace(schedule, cron=_STAND_IN)
        # UTC stands in for an unknown zone, so that the times can still be checked.
        tz = None if schedule.timezone is None else found.of(zone, schedule.timezone) or zone("UTC")
        canonical = (_recurring if schedule.recurring else _one_off)(schedule, tz, found)
        found.refuse()
    except Problem as problem:
        raise problem.within("schedule") from None
    return canonical


def in_own_notation(schedule: Schedule) -> Schedule:
    """Moves what another scheduler packs into one string to the fields that say it here."""
    if isinstance(schedule.every, str) and (every := interval_in(schedule.every)):
        return replace(schedule, every=every)
    if isinstance(schedule.run_at, str) and (run_at := time_in(schedule.run_at)):
        return replace(schedule, run_at=run_at, timezone=schedule.timezone or "UTC")
    if schedule.cron is None:
        return schedule
    canonical_cron(schedule.cron)  # refuses an overlong one before it is taken apart
    prefix, text = split_zone(schedule.cron)
    timezone = schedule.timezone if prefix is None else _prefixed_zone(prefix, schedule.timezone)
    if every := interval_in(text):
        return replace(schedule, cron=None, every=every, timezone=timezone)
    if run_at := time_in(text):
        return replace(schedule, cron=None, run_at=run_at, timezone=timezone or "UTC")
    return replace(schedule, cron=own_cron(text), timezone=timezone)


def _prefixed_zone(prefix: str, timezone: str | None) -> str:
    try:
        key = zone(prefix).key
        if timezone is not None and (other := zone(timezone).key) != key:
            raise Invalid(f"it names the zone `{key}`, and `timezone` is `{other}`: keep one")
    except Invalid as problem:
        raise Invalid(f"`cron` has a zone in front: {problem.detail}", field="cron") from None
    return key


def _one_off(schedule: Schedule, tz: ZoneInfo | None, found: Mistakes) -> Schedule:
    for option in _given(
        startAt=schedule.start_at,
        endAt=schedule.end_at,
        count=schedule.count,
        jitter=schedule.jitter,
    ):
        detail = (
            f"`{option}` applies only to a recurring schedule: remove it, or use `cron` or `every`"
        )
        found.add(Invalid(detail, field=option))
    if schedule.run_at is not None:
        instant = found.of(_instant, schedule.run_at, "runAt", tz)
        return Schedule(run_at=format_time(instant) if instant else None)
    if tz is not None:
        advice = "add one of them" if schedule.delay is None else "remove it"
        detail = f"`timezone` applies only to `runAt`, `cron` and `every`: {advice}"
        found.add(Invalid(detail, field="timezone"))
    delay = None if schedule.delay is None else found.of(parse_duration, schedule.delay, "delay")
    return Schedule(delay=None if delay is None else format_duration(delay))


def _recurring(schedule: Schedule, tz: ZoneInfo | None, found: Mistakes) -> Schedule:
    start = end = jitter = None
    if schedule.start_at is not None:
        start = found.of(_instant, schedule.start_at, "startAt", tz)
    if schedule.end_at is not None:
        end = found.of(_instant, schedule.end_at, "endAt", tz)
    if start and end and end <= start:
        detail = f"`endAt` ({format_time(end)}) must be later than `startAt` ({format_time(start)})"
        found.add(Invalid(detail, field="endAt"))
    count = schedule.count
    if count is not None and (type(count) is not int or not 1 <= count <= _MOST_COUNT):
        found.add(Invalid(f"`count` must be a whole number from 1 to {_MOST_COUNT}", field="count"))
    if schedule.jitter is not None:
        jitter = found.of(parse_duration, schedule.jitter, "jitter")

    tz = tz or zone("UTC")
    cron = every = None
    timezone: str | None = tz.key
    start_at = format_time(start) if start else None
    if schedule.cron is not None:
        cron = schedule.cron if found.of(parse_cron, schedule.cron, tz) else None
    elif interval := found.of(parse_interval, schedule.every, "every"):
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
            raise Invalid(
                f"{problem.detail}, or give the schedule a `timezone`", field=field
            ) from None
        raise


def _given(**fields: object) -> list[str]:
    return [name for name, value in fields.items() if value is not None]
