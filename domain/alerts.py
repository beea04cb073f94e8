"""Turns an alert request into the alert that it asks for."""

from datetime import timedelta
from typing import NamedTuple

from .jobs.checks import check_labels, check_target
from .models import AlertKind
from .problems import Invalid, Mistakes
from .requests import AlertRequest
from .timing.durations import Duration, parse_duration

DEFAULT_KINDS: list[AlertKind] = ["failed", "recovered", "late"]


class AlertDefinition(NamedTuple):
    target: str
    host: str
    on: list[AlertKind]
    labels: dict[str, str]
    late_after: timedelta
    cooldown: timedelta


def define_alert(request: AlertRequest) -> AlertDefinition:
    found = Mistakes()
    target = found.of(check_target, request.target)
    labels = found.of(check_labels, request.labels)
    late_after = found.of(check_wait, request.late_after, "lateAfter")
    cooldown = found.of(check_wait, request.cooldown, "cooldown")
    found.refuse()
    assert target
    assert late_after
    assert cooldown
    kinds = list(dict.fromkeys(request.on or DEFAULT_KINDS))
    return AlertDefinition(*target, kinds, labels or {}, late_after, cooldown)


def check_wait(duration: Duration, field: str) -> timedelta:
    if (span := parse_duration(duration, field)) < timedelta(seconds=1):
        raise Invalid(f"`{field}` must be at least 1s", field=field)
    return span
