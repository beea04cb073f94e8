"""Turns a call into what the outbox stores: checked by the real rules, with its times fixed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import structs

from ...domain.firing.changes import first_time
from ...domain.ids import first_job_id_at
from ...domain.jobs.payloads import encode_json
from ...domain.jobs.refusals import MAX_IDEMPOTENCY_KEY
from ...domain.jobs.validation import define
from ...domain.models import Mistake
from ...domain.problems import Invalid, Problem
from ...domain.reading.decoding import decode
from ...domain.requests import BatchRequest, JobRequest
from ...domain.schedule import Schedule, ScheduleRequest
from ...domain.timing.calendars import one_off_time, preview
from ...domain.timing.times import format_time
from .. import diversion
from ..arguments import job_body
from ..calls import trace_headers
from ..errors import TickwheelError

# Enough to pass through every length of month, and through a leap year.
COMPARED_OCCURRENCES = 13


class Entry(NamedTuple):
    task: str
    name: str | None
    idempotency_key: str
    traceparent: str | None
    timed: bool
    """The time of the call is part of the request."""
    request: str


def entry_of(fields: Mapping[str, object], key: str) -> Entry:
    with _as_a_client_raises():
        request = decode(encode_json(job_body(fields)), JobRequest)
        job = define(request)
        if fixed := _fixed_schedule(request, datetime.now(UTC)):
            request = structs.replace(request, schedule=fixed)
        text = encode_json(request).decode()
        return Entry(job.task, job.name, _checked(key), _traceparent(), bool(fixed), text)


def entry_of_batch(batch: Sequence[Mapping[str, object]], key: str, now: datetime) -> Entry:
    """The jobs differ only in their payloads."""
    with _as_a_client_raises():
        jobs = decode(encode_json({"jobs": list(map(job_body, batch))}), BatchRequest).jobs
        for number, request in enumerate(jobs):
            try:
                task = define(request).task
            except Problem as problem:
                raise problem.in_job(number) from None
        if fixed := _fixed_schedule(jobs[0], now):
            jobs = [structs.replace(request, schedule=fixed) for request in jobs]
        text = encode_json(BatchRequest(jobs=jobs)).decode()
        return Entry(task, None, _checked(key), _traceparent(), bool(fixed), text)


def _fixed_schedule(request: JobRequest, now: datetime) -> ScheduleRequest | None:
    """For a schedule that counts from the job's creation, the same one counted from `now`."""
    job = define(request)
    schedule = job.schedule
    first_time(job, now, first_job_id_at(now))  # refuses one that never fires
    if diversion.answer is not None:  # a fake has a clock of its own
        return None
    if schedule.delay is not None:
        return ScheduleRequest(run_at=format_time(one_off_time(schedule, now)))
    if schedule.every is None or schedule.start_at is not None:
        return None
    return ScheduleRequest(**structs.asdict(_started(schedule, now)))


def _started(schedule: Schedule, now: datetime) -> Schedule:
    """Starting at `now` would add a fire there if the server's clock is behind ours.

    So it starts at its first occurrence, unless that would move later ones, as 28 February does
    for a monthly job of 31 January.
    """
    wanted = preview(schedule, now, COMPARED_OCCURRENCES)
    at_first = structs.replace(schedule, start_at=format_time(wanted[0]))
    if preview(at_first, now, COMPARED_OCCURRENCES) == wanted:
        return at_first
    return structs.replace(schedule, start_at=format_time(now))


def _checked(key: str) -> str:
    if not (key.isascii() and key.isprintable() and 0 < len(key.strip()) <= MAX_IDEMPOTENCY_KEY):
        raise Invalid(
            f"`idempotency_key` must have 1 to {MAX_IDEMPOTENCY_KEY} printable ASCII characters"
        )
    return key.strip()


def _traceparent() -> str | None:
    return trace_headers().get("traceparent")


@contextmanager
def _as_a_client_raises() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:
        raise TickwheelError("an argument has text that is not Unicode", "invalid") from None
    except Problem as problem:
        errors = [Mistake(each.field, each.code, each.detail) for each in problem.errors]
        raise TickwheelError(
            problem.detail, problem.code, problem.status, field=problem.field, errors=errors
        ) from None
