"""What the server has, in the words of a schedules file."""

import os
import string
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

import msgspec
from msgspec import structs

from ...client.blocking_client import Client
from ...domain.alerts import AlertDefinition, define_alert
from ...domain.jobs.api_fields import job_arguments
from ...domain.jobs.definition import Definition
from ...domain.jobs.validation import TASK_DEFAULTS, WEBHOOK_DEFAULTS
from ...domain.limits import LimitDefinition, limit_arguments
from ...domain.models import FINISHED, MASK, WEBHOOK, Alert, Job, Limit
from ...domain.reading.fields import fields_of
from ...domain.requests import AlertRequest, JobRequest, LimitRequest
from ...domain.timing.durations import format_duration
from ..connection import unless_absent
from .payloads import Value, from_json

Fields = dict[str, Value]

_FIRST_CHARACTERS = sorted(string.ascii_letters + string.digits + "_.:@-")
# Reading this many jobs from a list costs about as much as asking for one by name.
_LISTED_PER_NAME = 20


def is_finished(job: Job) -> bool:
    return job.status in FINISHED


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
            with unless_absent():
                found[name] = client.get(name)
            advance(1)
    return found


def jobs_by_id(client: Client, job_ids: set[str], known: Iterable[Job]) -> dict[str, Job]:
    """Asks only for those that are not `known`, and leaves out those that are no longer kept."""
    found = {job.job_id: job for job in known if job.job_id in job_ids}
    for job_id in job_ids.difference(found):
        with unless_absent():
            found[job_id] = client.get(job_id)
    return found


def followed_ids(jobs: Iterable[Job]) -> set[str]:
    return {job_id for job in jobs if job.after for job_id in job.after.jobs}


def named_jobs(client: Client) -> Iterator[Job]:
    """By name: a list by status would miss a job that starts or ends a run meanwhile."""
    for first in _FIRST_CHARACTERS:
        yield from client.jobs(name_prefix=first)


def holders_of_names(jobs: Iterable[Job]) -> dict[str, Job]:
    """A name means its unfinished job, else the newest."""
    ranked = sorted(jobs, key=lambda job: (not is_finished(job), job.job_id))
    return {job.name: job for job in ranked if job.name}


def job_fields(job: Definition) -> Fields:
    """Its header values and its secret are masks."""
    return _job_fields(job_arguments(job))


def present_job(job: Job) -> Fields:
    """Unchecked, since the server may have values that this release does not know."""
    return _job_fields(structs.asdict(job))


def present_rule(rule: Limit | Alert, kind: type[LimitRequest | AlertRequest]) -> Fields:
    return _rule_fields(structs.asdict(rule), kind)


def with_masked(headers: Iterable[str], secret: str | None) -> Definition:
    """Stands in for a stored job that has these, for `define` to take masks from."""
    masks = dict.fromkeys(headers, MASK)
    return structs.replace(WEBHOOK_DEFAULTS, headers=masks, signing_secret=secret)


def _job_fields(values: Mapping[str, Any]) -> Fields:
    fields = {
        name: values[field.attribute]
        for name, field in fields_of(JobRequest).items()
        if name not in ("name", "paused", "payload")
    }
    return _plain(**fields) | {"payload": from_json(bytes(values["payload"]))}


def limit_fields(limit: LimitDefinition) -> Fields:
    return _rule_fields(limit_arguments(limit), LimitRequest)


def _rule_fields(values: Mapping[str, Any], kind: type[LimitRequest | AlertRequest]) -> Fields:
    fields = _plain(**{name: values[field.attribute] for name, field in fields_of(kind).items()})
    if isinstance(caps := fields.get("perKey"), dict):
        fields["perKey"] = {name: value for name, value in caps.items() if value is not None}
    return fields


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
    if "type" in fields:
        defaults = job_fields(WEBHOOK_DEFAULTS if fields["type"] == WEBHOOK else TASK_DEFAULTS)
    elif "on" in fields:
        defaults = alert_fields(define_alert(AlertRequest(target="https://example.com")))
        del defaults["target"]
    if isinstance(after := fields.get("after"), dict) and after["when"] == "succeeded":
        fields = fields | {"after": {"jobs": after["jobs"]}}
    return {name: value for name, value in fields.items() if value != defaults.get(name)}


def _plain(**fields: Any) -> Fields:
    plain: Fields = msgspec.to_builtins(fields)
    return plain
