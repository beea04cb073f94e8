"""The body of an alert's webhook."""

from collections.abc import Container
from datetime import datetime

from msgspec import DecodeError, json

from ..models import AlertKind, Model

_SINGULAR: dict[AlertKind, str] = {
    "failed": "1 fire failed for good",
    "late": "1 fire is late",
    "skipped": "1 fire was skipped",
    "recovered": "1 job recovered",
}
_PLURAL: dict[AlertKind, str] = {
    "failed": "fires failed for good",
    "late": "fires are late",
    "skipped": "fires were skipped",
    "recovered": "jobs recovered",
}


class Sample(Model):
    job_id: str
    name: str | None
    type: str
    error: str | None


class Group(Model):
    kind: AlertKind
    count: int
    jobs: list[Sample]  # a few of them


class AlertMessage(Model):
    text: str
    alert: str
    tenant: str
    at: datetime
    events: list[Group]


def alert_message(tenant: str, alert: str, at: datetime, groups: list[Group]) -> AlertMessage:
    order = {kind: n for n, kind in enumerate(_PLURAL)}
    groups = sorted(groups, key=lambda group: order.get(group.kind, len(order)))
    lines = [f"Tickwheel alert {alert} ({tenant})"]
    for group in groups:
        # A node of a later release may have noted another kind of event.
        many = f"{group.count:,} {_PLURAL.get(group.kind, group.kind)}"
        heading = _SINGULAR.get(group.kind, many) if group.count == 1 else many
        lines.append(f"{heading}:" if group.jobs else heading)
        for job in group.jobs:
            cause = (job.error or "").strip().rpartition("\n")[2]
            lines.append(f"• {job.name or job.job_id} ({job.type}){cause and ': '}{cause}")
    # Slack reads these three as markup, such as <!channel>.
    text = "\n".join(lines).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return AlertMessage(text=text, alert=alert, tenant=tenant, at=at, events=groups)


def message_without(payload: bytes, job_ids: Container[str]) -> bytes:
    """A stored message that still counts these jobs' events, and says nothing of the jobs."""
    try:
        old = json.decode(payload, type=AlertMessage)
    except (DecodeError, RecursionError):  # it was edited, or a later release wrote it
        return json.encode({"text": "Tickwheel alert about a job that has been erased"})
    for group in old.events:
        group.jobs = [job for job in group.jobs if job.job_id not in job_ids]
    return json.encode(alert_message(old.tenant, old.alert, old.at, old.events))
