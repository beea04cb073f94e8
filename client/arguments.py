"""The arguments of a client's methods, and how they are spelt in a request."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta, tzinfo
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, NotRequired, TypeAlias, TypedDict
from uuid import UUID

from ..domain.holds import check_held_task
from ..domain.ids import as_uuid
from ..domain.jobs.checks import check_name
from ..domain.models import After, Backoff, CatchUp, Job, Overlap, When
from ..domain.problems import Problem
from ..domain.requests import JobRequest
from ..domain.schedule import Schedule
from ..domain.timing.durations import format_duration, parse_duration
from .errors import TickwheelError
from .handles import Handle

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session
    from sqlalchemy.orm import Session, scoped_session

Time: TypeAlias = datetime | str
Duration: TypeAlias = timedelta | str | float
Labels: TypeAlias = Mapping[str, str]
JobRef: TypeAlias = Job | Handle[Any] | str | UUID
"""A job, its handle, its id or its name."""
Transaction: TypeAlias = (
    "Session | AsyncSession | scoped_session[Any] | async_scoped_session[Any] | str"
)
"""A SQLAlchemy session, or a Django database alias."""


class AfterFields(TypedDict):
    jobs: JobRef | Iterable[JobRef]
    when: NotRequired[When]


class BackoffFields(TypedDict, total=False):
    initial: Duration
    factor: float
    max: Duration


class PerKeyFields(TypedDict, total=False):
    concurrency: int | None
    rate: int | None
    per: Duration | None


class ScheduleFields(TypedDict, total=False):
    """One of `run_at`, `delay`, `cron` and `every` with its options, or a whole `schedule`."""

    run_at: Time | None
    delay: Duration | None
    cron: str | None
    every: Duration | None
    timezone: str | tzinfo | None
    start_at: Time | None
    end_at: Time | None
    count: int | None
    jitter: Duration | None
    schedule: Schedule | Mapping[str, Any] | None


class TaskOptions(TypedDict, total=False):
    """What a task can set for all the jobs that are made through it."""

    labels: Labels | None
    max_retries: int | None
    backoff: BackoffFields | Backoff | None
    timeout: Duration | None
    overlap: Overlap | None
    catch_up: CatchUp | None
    deadline: Duration | None
    limit_name: str | None
    limit_key: str | int | UUID | None
    priority: int | None


class _OwnOptions(TaskOptions, ScheduleFields, total=False):
    paused: bool
    after: JobRef | Iterable[JobRef] | AfterFields | After | None


class ManyOptions(_OwnOptions, total=False):
    idempotency_key: str | None


class EnqueueOptions(ManyOptions, total=False):
    name: str | None


class PutOptions(_OwnOptions, total=False):
    if_version: int | None


class JobOptions(_OwnOptions, total=False):
    """None gives a field its default."""

    target: str | None
    method: str | None
    headers: Mapping[str, str] | None
    payload: object
    body: str | None
    signing_secret: str | None


class JobFields(JobOptions, total=False):
    """A job to create: the arguments of `create`."""

    type: str | None
    name: str | None


class Filters(TypedDict, total=False):
    """All must match. `start_time` is included and `end_time` is not."""

    type: str | None
    labels: Labels | None
    start_time: Time | None
    end_time: Time | None


_SCHEDULE = ScheduleFields.__optional_keys__ - {"schedule"}


def job_body(fields: Mapping[str, object] | JobRequest) -> JobRequest | dict[str, Any]:
    if isinstance(fields, JobRequest):
        return fields
    _check_names(fields, JobFields.__optional_keys__)
    if isinstance(fields.get("body"), (bytes, bytearray, memoryview)):
        raise TypeError("`body` is text, and bytes would be sent as base64: decode them first")
    body = {
        _camel(name): value if name in ("payload", "after") else _spelt(value)
        for name, value in fields.items()
        if name not in ScheduleFields.__optional_keys__
    }
    if body.get("after") is not None:
        body["after"] = _after(body["after"])
    # In an edit an empty schedule would mean "fire now", so `cron=None` must not make one.
    if (schedule := _schedule(fields)) is not None:
        body["schedule"] = schedule
    return body


def check_task_options(options: Mapping[str, object], known: frozenset[str]) -> None:
    for name in options.keys() & JobFields.__optional_keys__ - known:
        raise TypeError(
            f"{name!r} belongs to one job, not to a task: give it to `enqueue` or `put`"
        )
    _check_names(options, known)


def schedule_body(fields: Mapping[str, object]) -> object:
    _check_names(fields, ScheduleFields.__optional_keys__)
    return _schedule(fields) or {}


def filter_fields(filters: Mapping[str, Any], **more: object) -> dict[str, Any]:
    """Only those that narrow the list."""
    _check_names(filters, Filters.__optional_keys__)
    fields = given(**filters, **more)
    if labels := fields.pop("labels", None):
        fields["label"] = [f"{key}:{value}" for key, value in labels.items()]
    return {name: value for name, value in fields.items() if value != ""}


def given(**fields: object) -> dict[str, Any]:
    """The fields that are not None, as the API spells them."""
    return {_camel(name): _spelt(value) for name, value in fields.items() if value is not None}


def seconds_of(duration: Duration, field: str) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    try:
        return parse_duration(duration, field).total_seconds()
    except Problem as problem:
        raise TickwheelError(problem.detail, problem.code, field=problem.field) from None


def job_ref(job: JobRef, field: str = "job") -> str:
    if isinstance(job, Job | Handle):
        job = job.job_id
    text = str(job) if isinstance(job, UUID) else job
    if not isinstance(text, str):
        raise TypeError(f"expected a job, its id or its name, not {text!r}")
    return as_uuid(text) or path_name(text, field)


def path_task(task: str) -> str:
    return path_name(task, "task", check_held_task)


def path_name(name: str, field: str = "name", check: Callable[[str, str], str] = check_name) -> str:
    """Checked here, because a `/` or `..` would lead to another route."""
    try:
        return check(name, field)
    except Problem as problem:
        raise TickwheelError(problem.detail, problem.code, field=problem.field) from None


def _schedule(fields: Mapping[str, object]) -> object:
    parts = given(**{name: value for name, value in fields.items() if name in _SCHEDULE})
    whole = fields.get("schedule")
    if whole is not None and parts:
        raise TypeError("give either `schedule` or its parts, such as `cron`, not both")
    return given(**whole) if isinstance(whole, Mapping) else whole or parts or None


def _after(after: Any) -> object:
    if isinstance(after, After):
        return after
    fields = dict(after) if isinstance(after, Mapping) else {"jobs": after}
    if "jobs" in fields:  # else the server says what is missing
        jobs = fields["jobs"]
        several = isinstance(jobs, Iterable) and not isinstance(jobs, str)
        fields["jobs"] = [job_ref(job, "after") for job in (jobs if several else [jobs])]
    return fields


def _spelt(value: object) -> object:
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, (tzinfo, UUID)):
        return str(value)
    if isinstance(value, Mapping):
        return {key: _spelt(item) for key, item in value.items()}
    return value


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _check_names(fields: Mapping[str, object], known: frozenset[str]) -> None:
    for name in fields.keys() - known:
        near = ["type"] if name == "task" else get_close_matches(name, known, n=1)
        advice = f": did you mean {near[0]!r}?" if near else ""
        raise TypeError(f"unexpected argument {name!r}{advice}")
