"""Alerts: their definitions, and the events that await a message."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec import json

from ..domain.models import AlertKind
from ..domain.text.alert_message import Group, Sample
from .session import Session
from .statements import columns, statements_of

SQL = statements_of(__file__)

# How many jobs a message names for each kind of event.
SAMPLES = 5


class AlertKey(NamedTuple):
    tenant: str
    name: str


class StoredAlert(NamedTuple):
    name: str
    target: str
    kinds: list[AlertKind]
    labels: list[str]
    late_after: timedelta
    cooldown: timedelta


class Incident(NamedTuple):
    job_id: str
    kind: AlertKind
    error: str | None = None
    fires: int = 1


class _Events(NamedTuple):
    kind: AlertKind
    total: int
    samples: list[str]  # JSON


class Taken(NamedTuple):
    key: AlertKey
    target: str
    events: list[_Events]

    def groups(self) -> list[Group]:
        """Raises `DecodeError`."""
        groups = []
        for kind, count, texts in self.events:
            samples = [s for text in texts for s in json.decode(text, type=list[Sample])]
            jobs = list({sample.job_id: sample for sample in samples}.values())
            groups.append(Group(kind=kind, count=count, jobs=jobs[:SAMPLES]))
        return groups


async def put_alert(session: Session, tenant: str, alert: StoredAlert) -> None:
    await session.run(SQL["put_alert"], tenant=tenant, **alert._asdict())


async def list_alerts(session: Session, tenant: str, name: str | None = None) -> list[StoredAlert]:
    return await session.rows(SQL["list_alerts"], StoredAlert, tenant=tenant, name=name)


async def delete_alert(session: Session, key: AlertKey) -> bool:
    return bool(await session.value(SQL["delete_alert"], **key._asdict()))


async def note_incidents(session: Session, incidents: Sequence[Incident]) -> None:
    """Within the transaction that caused them, so that none is lost."""
    if incidents:
        await session.run(SQL["note_incidents"], **columns(incidents, Incident), samples=SAMPLES)


async def note_late_fires(session: Session, seconds: float) -> None:
    """For all alerts, the fires that have become late since the last check. Needs a transaction."""
    for check in await session.records(SQL["begin_late_check"], milliseconds=int(seconds * 1000)):
        await session.run(
            SQL["note_late_fires"],
            checked_at=check["checked_at"],
            now=check["now"],
            samples=SAMPLES,
        )


async def alerts_with_news(session: Session) -> list[AlertKey]:
    """Those that have events, and are not cooling down."""
    return await session.rows(SQL["alerts_with_news"], AlertKey)


async def take_events(session: Session, keys: Sequence[AlertKey]) -> list[Taken]:
    """Of those alerts that are neither locked nor cooling down. They then cool down."""
    rows = await session.records(SQL["begin_cooldowns"], **columns(keys, AlertKey))
    targets = {AlertKey(tenant, name): target for tenant, name, target in rows}
    events = defaultdict(list)
    for tenant, name, *of_kind in await session.records(
        SQL["take_events"], **columns(targets, AlertKey), samples=SAMPLES
    ):
        events[AlertKey(tenant, name)].append(_Events(*of_kind))
    return [Taken(key, targets[key], its) for key, its in events.items()]


async def note_mentions(session: Session, message_ids: Sequence[str]) -> None:
    """Notes which jobs these new messages name, so that an erase finds them."""
    await session.run(SQL["note_mentions"], message_ids=message_ids)
