"""Looks for late fires, and turns each alert's events into one message per cooldown.

A message is an ordinary webhook job, made in the transaction that takes its events. So it is
signed, retried and shown in history like any other, and no crash loses it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from msgspec import DecodeError, Raw, json

from ...config.outage import Outage
from ...domain.ids import JobIds
from ...domain.jobs.job import NewJob
from ...domain.jobs.validation import define
from ...domain.problems import Invalid, Unavailable
from ...domain.requests import JobRequest
from ...domain.text.alert_message import alert_message
from ...store import alerts
from ...store.alerts import AlertKey, Taken
from ...store.database import TIMEOUT, Database, TooSlow
from ...store.jobs.stored import insert_jobs
from ..membership import Membership

log = logging.getLogger(__name__)

INTERVAL = 1.0
# A pass is followed by a rest of so many times its length, up to the longest.
REST = 30
LONGEST_REST = 10.0
# The seconds that a look gets at first, and the alerts whose messages share a transaction.
PATIENCE = 5.0
BATCH = 250
ALERT_LABEL = "tickwheel.alert"


class _Unreadable(Exception):
    """Undoes the transaction that took the events of an alert which cannot send them."""


class Alerter:
    def __init__(self, db: Database, membership: Membership) -> None:
        self._db = db
        self._membership = membership
        self._ids = JobIds()
        self._unreadable = Outage(log)
        self._patience = PATIENCE

    async def run(self, stop: asyncio.Event) -> None:
        # Apart, so that a long look through a backlog holds up no message.
        async with asyncio.TaskGroup() as group:
            loops = [group.create_task(self._repeat(work)) for work in (self.look, self.tell)]
            await stop.wait()
            for loop in loops:
                loop.cancel()

    async def _repeat(self, work: Callable[[], Awaitable[None]]) -> None:
        took = 0.0
        while True:
            await asyncio.sleep(min(max(INTERVAL, REST * took), LONGEST_REST))
            began = time.monotonic()
            try:
                # One node is enough. Should two think it is them, locks decide.
                if 0 in self._membership.buckets:
                    await work()
                took = time.monotonic() - began
            except Unavailable:
                took = 0.0

    async def look(self) -> None:
        """Any number of fires can share one due time, so a look that fails gets more time."""
        try:
            async with self._db.transaction(self._patience + TIMEOUT) as session:
                await alerts.note_late_fires(session, self._patience)
        except TooSlow:
            log.warning("looking for late fires took over %g s: trying longer", self._patience)
            self._patience = min(4 * self._patience, 3600)
            raise
        self._patience = PATIENCE

    async def tell(self) -> None:
        async with self._db.session() as session:
            keys = await alerts.alerts_with_news(session)
        for start in range(0, len(keys), BATCH):
            await self._send(keys[start : start + BATCH])

    async def _send(self, keys: list[AlertKey]) -> None:
        try:
            async with self._db.transaction() as session:
                if taken := await alerts.take_events(session, keys):
                    messages = self._messages(taken)
                    await insert_jobs(session, messages)
                    await alerts.note_mentions(session, [message.id for message in messages])
        except _Unreadable as unreadable:
            if rest := [key for key in keys if key not in unreadable.args]:
                await self._send(rest)
        except TooSlow:
            log.warning("making the messages of %d alerts took too long", len(keys))
            if half := len(keys) // 2:
                await self._send(keys[:half])
                await self._send(keys[half:])

    def _messages(self, taken: list[Taken]) -> list[NewJob]:
        now, job_ids = self._ids.take(self._membership.clock.now(), len(taken))
        jobs, unreadable = [], []
        for job_id, alert in zip(job_ids, taken, strict=True):
            tenant, name = alert.key
            try:
                payload = Raw(json.encode(alert_message(tenant, name, now, alert.groups())))
                webhook = define(
                    JobRequest(target=alert.target, payload=payload, labels={ALERT_LABEL: name})
                )
                jobs.append(
                    NewJob(job_id, tenant, webhook, False, now, now, "alert", is_alert=True)
                )
            except (Invalid, DecodeError) as error:
                unreadable.append(alert.key)
                self._unreadable.report(
                    f"the alert `{name}` of the tenant `{tenant}` is left as it is, and sends"
                    f" nothing: what is stored of it cannot be read: {error}"
                )
        if unreadable:
            raise _Unreadable(*unreadable)
        return jobs
