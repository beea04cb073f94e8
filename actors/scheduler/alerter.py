"""Looks for late fires, and turns each alert's events into one message per cooldown.

A message is an ordinary webhook job, made in the transaction that takes its events. So it is
signed, retried and shown in history like any other, and no crash loses it.
"""

import asyncio

from msgspec import Raw, json

from ...domain.ids import JobIds
from ...domain.jobs.validation import define
from ...domain.requests import JobRequest
from ...domain.text.alert_message import Group, Sample, alert_message
from ...store import alerts
from ...store.alert_events import SAMPLES
from ...store.database import Database, Session
from ...store.jobs.stored import NewJob, insert_jobs
from ..membership import Membership
from ..supervisor import pause

INTERVAL = 1.0
ALERT_LABEL = "tickwheel.alert"


class Alerter:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership
        self._ids = JobIds()

    async def run(self, stop: asyncio.Event) -> None:
        while not await pause(INTERVAL, stop):
            # One node is enough. Should two think it is them, the alert's lock decides.
            if 0 in self._membership.buckets:
                async with self._db.session() as session:
                    due = await alerts.alerts_to_visit(session)
                for tenant, name in due:
                    async with self._db.transaction() as session:
                        await self._visit(session, tenant, name)

    async def _visit(self, session: Session, tenant: str, name: str) -> None:
        alert = await alerts.lock_alert(session, tenant, name)
        if alert is None:
            return
        if "late" in alert["kinds"]:
            await alerts.note_late_fires(session, tenant, name)
        groups = []
        for kind, count, samples in await alerts.take_events(session, tenant, name):
            jobs = {s.job_id: s for text in samples for s in json.decode(text, type=list[Sample])}
            groups.append(Group(kind=kind, count=count, jobs=list(jobs.values())[:SAMPLES]))
        if groups:
            now, (job_id,) = self._ids.take(self._membership.clock.now(), 1)
            payload = Raw(json.encode(alert_message(tenant, name, now, groups)))
            request = JobRequest(
                target=alert["target"], payload=payload, labels={ALERT_LABEL: name}
            )
            job = NewJob(job_id, tenant, define(request), False, now, now, "alert", is_alert=True)
            await insert_jobs(session, [job])
