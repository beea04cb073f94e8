"""A tenant's alerts."""

from asyncpg import Record

from ...domain.alerts import define_alert
from ...domain.callers import Call
from ...domain.jobs.validation import check_name
from ...domain.models import WEBHOOK, Alert, Page
from ...domain.requests import AlertRequest
from ...domain.timing.durations import format_duration
from ...store import alerts
from ...store.database import Database
from ...store.jobs.stored import label_texts, labels_of
from .access import Access, check_task_allowed, writer
from .lookup import existing_name, no_such


class Alerts:
    def __init__(self, db: Database, access: Access) -> None:
        self._db = db
        self._access = access

    async def put(self, call: Call, name: str, request: AlertRequest) -> Alert:
        caller, name = writer(call), check_name(name, "name")
        check_task_allowed(caller, WEBHOOK)
        target, host, kinds, wanted, late_after, cooldown = define_alert(request)
        self._access.check_host(host)
        labels = label_texts(wanted)
        async with self._db.transaction() as session:
            await alerts.put_alert(
                session, caller.tenant, name, target, kinds, labels, late_after, cooldown
            )
            return _view((await alerts.list_alerts(session, caller.tenant, name))[0])

    async def get(self, call: Call, name: str) -> Alert:
        async with self._db.session() as session:
            rows = await alerts.list_alerts(
                session, call.caller.tenant, existing_name("alert", name)
            )
        if not rows:
            raise no_such("alert", name)
        return _view(rows[0])

    async def all(self, call: Call) -> Page[Alert]:
        async with self._db.session() as session:
            rows = await alerts.list_alerts(session, call.caller.tenant)
        return Page(items=[_view(row) for row in rows], next_cursor=None)

    async def delete(self, call: Call, name: str) -> None:
        tenant = writer(call).tenant
        async with self._db.session() as session:
            if not await alerts.delete_alert(session, tenant, existing_name("alert", name)):
                raise no_such("alert", name)


def _view(row: Record) -> Alert:
    return Alert(
        name=row["name"],
        target=row["target"],
        on=row["kinds"],
        labels=labels_of(row["labels"]),
        late_after=format_duration(row["late_after"]),
        cooldown=format_duration(row["cooldown"]),
    )
