"""Looks for late fires, and turns each alert's events into one message per cooldown.

A message is an ordinary webhook job, made in the transaction that takes its events. So it is
signed, retried and shown in history like any other, and no crash loses it.
"""

import asyncio
import logging

from msgspec import DecodeError, Raw, json

from ...config.outage import Outage
from ...domain.ids import JobIds
from ...domain.jobs.job import NewJob
from ...domain.jobs.validation import define
from ...domain.problems import Invalid
from ...domain.requests import JobRequest
from ...domain.text.alert_message import alert_message
from ...store import alerts
from ...store.alerts import AlertKey, StoredAlert
from ...store.database import Database
from ...store.jobs.stored import insert_jobs
from ...store.session import Session
from ..membership import Membership
from ..supervisor import pause

log = logging.getLogger(__name__)

INTERVAL = 1.0
ALERT_LABEL = "tickwheel.alert"


class Alerter:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership
        self._ids = JobIds()
        self._unreadable = Outage(log)

    async def run(self, stop: asyncio.Event) -> None:
        while not await pause(INTERVAL, stop):
            # One node is enough. Should two think it is them, the alert's lock decides.
            if 0 in self._membership.buckets:
                async with self._db.session() as session:
                    due = await alerts.alerts_to_visit(session)
                for key in due:
                    await self._visit(key)

    async def _visit(self, key: AlertKey) -> None:
        try:
            async with self._db.transaction() as session:
                if alert := await alerts.lock_alert(session, key):
                    await self._tell(session, key, alert)
        except (Invalid, DecodeError) as error:
            self._unreadable.report(
                f"the alert `{key.name}` of the tenant `{key.tenant}` is left as it is, and sends"
                f" nothing: what is stored of it cannot be read: {error}"
            )

    async def _tell(self, session: Session, key: AlertKey, alert: StoredAlert) -> None:
        if "late" in alert.kinds:
            await alerts.note_late_fires(session, key)
        if groups := await alerts.take_events(session, key):
            now, (job_id,) = self._ids.take(self._membership.clock.now(), 1)
            payload = Raw(json.encode(alert_message(key.tenant, key.name, now, groups)))
            webhook = define(
                JobRequest(target=alert.target, payload=payload, labels={ALERT_LABEL: key.name})
            )
            job = NewJob(job_id, key.tenant, webhook, False, now, now, "alert", is_alert=True)
            await insert_jobs(session, [job])
