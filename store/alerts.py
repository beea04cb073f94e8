"""Alerts: their definitions, and the events that await a message."""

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


async def put_alert(session: Session, tenant: str, alert: StoredAlert) -> None:
    await session.run(SQL["put_alert"], tenant=tenant, **alert._asdict())


async def list_alerts(session: Session, tenant: str, name: str | None = None) -> list[StoredAlert]:
    return await session.rows(SQL["list_alerts"], StoredAlert, tenant=tenant, name=name)


async def delete_alert(session: Session, key: AlertKey) -> bool:
    return bool(await session.value(SQL["delete_alert"], **key._asdict()))


async def alerts_to_visit(session: Session) -> list[AlertKey]:
    return await session.rows(SQL["alerts_to_visit"], AlertKey)


async def lock_alert(session: Session, key: AlertKey) -> StoredAlert | None:
    return next(iter(await session.rows(SQL["lock_alert"], StoredAlert, **key._asdict())), None)


async def note_incidents(session: Session, incidents: Sequence[Incident]) -> None:
    """Within the transaction that caused them, so that none is lost."""
    if incidents:
        await session.run(SQL["note_incidents"], **columns(incidents, Incident), samples=SAMPLES)


async def note_late_fires(session: Session, key: AlertKey) -> None:
    """Notes the fires that have become late since the locked alert last looked."""
    await session.run(SQL["note_late_fires"], **key._asdict(), samples=SAMPLES)


async def take_events(session: Session, key: AlertKey) -> list[Group]:
    """Unless the locked alert is cooling down: its events by kind. It then cools down."""
    if not await session.value(SQL["begin_cooldown"], **key._asdict()):
        return []
    groups = []
    for row in await session.records(SQL["take_events"], **key._asdict(), samples=SAMPLES):
        samples = [s for text in row["samples"] for s in json.decode(text, type=list[Sample])]
        jobs = list({sample.job_id: sample for sample in samples}.values())
        groups.append(Group(kind=row["kind"], count=row["count"], jobs=jobs[:SAMPLES]))
    return groups
