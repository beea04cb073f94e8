"""A tenant's alerts."""

from ....domain.alerts import AlertDefinition, define_alert
from ....domain.callers import Call
from ....domain.jobs.checks import check_name
from ....domain.jobs.refusals import check_conditions, no_such
from ....domain.models import WEBHOOK, Alert, Page
from ....domain.requests import AlertRequest
from ....domain.timing.durations import format_duration
from ....store import alerts
from ....store.alerts import AlertKey, StoredAlert
from ....store.database import Database
from ....store.jobs.definitions import label_texts, labels_of
from ....store.jobs.stored import lock_names
from ....store.session import Session
from ..access import Access, check_task_allowed, writer
from ..lookup import existing_name


class Alerts:
    def __init__(self, db: Database, access: Access) -> None:
        self._db = db
        self._access = access

    async def put(self, call: Call, name: str, request: AlertRequest) -> Alert:
        caller, name = writer(call), check_name(name, "name")
        check_task_allowed(caller, WEBHOOK)
        wanted = define_alert(request)
        self._access.check_host(wanted.host)
        alert = as_stored(name, wanted)
        async with self._db.transaction() as session:
            await _take_turn(session, call, name)
            await alerts.put_alert(session, caller.tenant, alert)
        return _view(alert)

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
        key = AlertKey(writer(call).tenant, existing_name("alert", name))
        async with self._db.transaction() as session:
            await _take_turn(session, call, key.name)
            if not await alerts.delete_alert(session, key):
                raise no_such("alert", name)


def as_stored(name: str, wanted: AlertDefinition) -> StoredAlert:
    labels = label_texts(wanted.labels)
    return StoredAlert(name, wanted.target, wanted.on, labels, wanted.late_after, wanted.cooldown)


async def _take_turn(session: Session, call: Call, name: str) -> None:
    await lock_names(session, call.caller.tenant, [name])
    found = await alerts.list_alerts(session, call.caller.tenant, name)
    check_conditions(call, "alert", exists=bool(found))


def _view(row: StoredAlert) -> Alert:
    return Alert(
        name=row.name,
        target=row.target,
        on=row.kinds,
        labels=labels_of(row.labels),
        late_after=format_duration(row.late_after),
        cooldown=format_duration(row.cooldown),
    )
