"""What the server has, in the words of a schedules file."""

import os
import string
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
from msgspec import structs

from ...client.blocking_client import Client
from ...client.errors import TickwheelError
from ...domain.alerts import AlertDefinition, define_alert
from ...domain.jobs.definition import Definition
from ...domain.jobs.validation import define
from ...domain.limits import LimitDefinition, define_limit
from ...domain.models import Alert, Job, Limit
from ...domain.requests import AlertRequest, BackoffRequest, JobRequest, LimitRequest
from ...domain.timing.durations import format_duration
from .payloads import Value, from_json

Fields = dict[str, Value]

_FIRST_CHARACTERS = sorted(string.ascii_letters + string.digits + "_.:@-")
# Reading this many jobs from a list costs about as much as asking for one by name.
_LISTED_PER_NAME = 20


def is_finished(job: Job) -> bool:
    return job.status in ("SUCCEEDED", "FAILED", "CANCELLED")


def jobs_by_name(
    client: Client, names: Collection[str], advance: Callable[[int], None]
) -> dict[str, Job]:
    """Lists them by their prefixes, unless other jobs outnumber them there by far."""
    found: dict[str, Job] = {}
    for _, alike in groupby(sorted(names), key=lambda name: name[0]):
        group = list(alike)
        most = _LISTED_PER_NAME * len(group)
        prefix = os.path.commonprefix(group)  # noqa: RUF071 (these are no paths)
        listed = list(client.jobs(name_prefix=prefix, limit=most))
        if len(listed) < most:
            holders = holders_of_names(listed)
            found |= {name: holders[name] for name in group if name in holders}
            advance(len(group))
            continue
        for name in group:
            try:
                found[name] = client.get(name)
            except TickwheelError as error:
                if error.status != 404:
                    raise
            advance(1)
    return found


def named_jobs(client: Client) -> Iterator[Job]:
    """By name: a list by status would miss a job that starts or ends a run meanwhile."""
    for first in _FIRST_CHARACTERS:
        yield from client.jobs(name_prefix=first)


def holders_of_names(jobs: Iterable[Job]) -> dict[str, Job]:
    """A name means its unfinished job, else the newest."""
    ranked = sorted(jobs, key=lambda job: (not is_finished(job), job.job_id))
    return {job.name: job for job in ranked if job.name}


def definition_of(job: Job) -> Definition:
    """Its header values are masks."""
    fields = {name: getattr(job, name) for name in JobRequest.__struct_fields__}
    fields.update(headers=None, backoff=BackoffRequest(**structs.asdict(job.backoff)))
    return structs.replace(define(JobRequest(**fields)), headers=job.headers)


def limit_of(limit: Limit) -> LimitDefinition:
    return define_limit(msgspec.convert(limit, LimitRequest, from_attributes=True))


def alert_of(alert: Alert) -> AlertDefinition:
    return define_alert(msgspec.convert(alert, AlertRequest, from_attributes=True))


def job_fields(job: Definition) -> Fields:
    return _plain(
        type=job.task,
        target=job.target,
        method=job.method,
        headers=job.headers,
        schedule=job.schedule,
        labels=job.labels,
        maxRetries=job.max_retries,
        backoff={
            "initial": format_duration(job.backoff_initial),
            "factor": job.backoff_factor,
            "max": format_duration(job.backoff_max),
        },
        timeout=format_duration(job.timeout),
        overlap=job.overlap,
        catchUp=job.catch_up,
        deadline=job.deadline and format_duration(job.deadline),
        limitName=job.limit_name,
    ) | {"payload": from_json(job.payload)}


def limit_fields(limit: LimitDefinition) -> Fields:
    per = limit.per and format_duration(limit.per)
    return _plain(concurrency=limit.concurrency, rate=limit.rate, per=per)


def alert_fields(alert: AlertDefinition) -> Fields:
    return _plain(
        target=alert.target,
        on=alert.on,
        labels=alert.labels,
        lateAfter=format_duration(alert.late_after),
        cooldown=format_duration(alert.cooldown),
    )


def without_defaults(fields: Fields) -> Fields:
    """Only what a file would have to say for this job, limit or alert."""
    defaults: Fields = {}
    if "type" in fields and isinstance(target := fields["target"], str):
        defaults = job_fields(define(JobRequest(target=target))) | {"target": None}
    elif "type" in fields:
        defaults = job_fields(define(JobRequest(type=str(fields["type"])))) | {"type": None}
    elif "on" in fields:
        defaults = alert_fields(define_alert(AlertRequest(target=str(fields["target"]))))
        del defaults["target"]
    return {name: value for name, value in fields.items() if value != defaults.get(name)}


def _plain(**fields: Any) -> Fields:
    plain: Fields = msgspec.to_builtins(fields)
    return plain
