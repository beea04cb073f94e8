"""Turns an alert request into the alert that it asks for."""

from datetime import timedelta
from typing import NamedTuple

from .jobs.checks import check_labels, check_target
from .models import AlertKind
from .problems import Invalid
from .requests import AlertRequest
from .timing.durations import parse_duration

DEFAULT_KINDS: list[AlertKind] = ["failed", "recovered", "late"]


class AlertDefinition(NamedTuple):
    target: str
    host: str
    on: list[AlertKind]
    labels: dict[str, str]
    late_after: timedelta
    cooldown: timedelta


def define_alert(request: AlertRequest) -> AlertDefinition:
    target, host = check_target(request.target)
    kinds = list(dict.fromkeys(request.on or DEFAULT_KINDS))
    labels = check_labels(request.labels)
    late_after = parse_duration(request.late_after, "lateAfter")
    cooldown = parse_duration(request.cooldown, "cooldown")
    for field, span in (("lateAfter", late_after), ("cooldown", cooldown)):
        if span < timedelta(seconds=1):
            raise Invalid(f"`{field}` must be at least 1s")
    return AlertDefinition(target, host, kinds, labels, late_after, cooldown)
