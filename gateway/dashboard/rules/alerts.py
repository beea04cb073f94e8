"""Alerts: what each watches for, its latest messages, and their form."""

import re
from typing import get_args

from ....actors.scheduler.alerter import ALERT_LABEL
from ....domain.alerts import DEFAULT_KINDS, check_wait, define_alert
from ....domain.callers import Call
from ....domain.jobs.checks import check_labels
from ....domain.models import MASK, Alert, AlertKind
from ....domain.problems import Invalid, Mistakes, quoted
from ....domain.requests import AlertRequest, JobQuery
from ....domain.timing.durations import format_duration
from ....store.lists.rules import AlertState
from ...service.access import writer
from ...service.rules.alerts import as_stored
from ..visit import Paths, Redirect, View, Visit
from . import editing
from .editing import Form, Texts

_FIELDS = ("name", "target", "labels", "lateAfter", "cooldown")
_MESSAGES_SHOWN = 5
# Chat and paging services put their secret into the address: a long part of its path, or its query.
_SECRET = re.compile(r"(?<=[^/]/)[^/?#]{16,}|(?<=\?).+")


async def show(visit: Visit) -> View:
    lists, fields = visit.service.rule_lists, visit.fields
    notices = await editing.notices(visit, "alert", lists.alert)
    if fields["name"]:
        state = await lists.alert(visit.call, fields["name"])
        form = Form(_texts(state), editing.digest(state.alert))
        return (await _one(visit, state, form))._replace(notices=notices)
    page = await lists.alerts(visit.call, fields["nameContains"], fields["cursor"])
    values = {"page": page, "masked": _masked, "label": ALERT_LABEL}
    return View("rules/alerts", values, notices=notices)


async def blank(visit: Visit) -> View:
    writer(visit.call)
    return await _one(
        visit, None, Form(dict.fromkeys(_FIELDS, "") | {"on": " ".join(DEFAULT_KINDS)})
    )


async def save(visit: Visit) -> View | Redirect:
    writer(visit.call)
    service, found = visit.service, Mistakes()
    texts = {name: visit.fields[name] for name in _FIELDS} | {
        "on": " ".join(visit.fields.all("on"))
    }
    state = await editing.if_there(service.rule_lists.alert(visit.call, texts["name"]))
    request = _request(visit, texts, state, found)

    async def put(call: Call, name: str) -> Alert:
        return await service.alerts.put(call, name, request)

    async def is_stored() -> bool:
        now = await editing.if_there(service.rule_lists.alert(visit.call, texts["name"]))
        return now is not None and now.alert == as_stored(texts["name"], define_alert(request))

    present = editing.digest(state.alert) if state else ""
    result = await editing.save(visit, "alert", texts, present, found, put, is_stored)
    if isinstance(result, Redirect):
        return result
    return await _one(visit, state if result.seen else None, result)


async def confirm(visit: Visit) -> View:
    writer(visit.call)
    state = await visit.service.rule_lists.alert(visit.call, visit.fields["name"])
    return View("rules/delete_alert", {"state": state})


async def delete(visit: Visit) -> Redirect:
    return await editing.delete(visit, "alert", visit.service.alerts.delete)


async def _one(visit: Visit, state: AlertState | None, form: Form) -> View:
    messages = []
    if state:
        query = JobQuery(label=[f"{ALERT_LABEL}:{state.alert.name}"], limit=_MESSAGES_SHOWN)
        messages = (await visit.service.reads.jobs(visit.call, query)).items
    values = {
        "state": state,
        "form": form,
        "messages": messages,
        "masked": _masked,
        "label": ALERT_LABEL,
        "usual": AlertRequest(target=""),
    }
    return View("rules/alert", values, 422 if form.mistakes else 200)


def _masked(target: str) -> str:
    return _SECRET.sub(MASK, target)


def _texts(state: AlertState) -> Texts:
    alert = state.alert
    return {
        "name": alert.name,
        "target": _masked(alert.target),
        "on": " ".join(alert.kinds),
        "labels": "\n".join(label.replace(":", ": ", 1) for label in alert.labels),
        "lateAfter": format_duration(alert.late_after),
        "cooldown": format_duration(alert.cooldown),
    }


def _request(visit: Visit, texts: Texts, state: AlertState | None, found: Mistakes) -> AlertRequest:
    target, usual = texts["target"], AlertRequest(target="")
    if state and visit.fields["seen"] and target == _masked(state.alert.target):
        target = state.alert.target
    elif MASK in target:
        words = f"`{MASK}` hides a part of the stored address: to change that, enter all of it"
        found.add(Invalid(words, field="target"))
    else:
        found.of(visit.service.rule_lists.check_alert_target, target)
    kinds = [kind for kind in get_args(AlertKind) if kind in texts["on"].split()]
    if not kinds:
        found.add(Invalid("choose at least one thing to be told of", field="on"))
    request = AlertRequest(
        target=target,
        on=kinds,
        labels=_labels(texts["labels"], found),
        late_after=texts["lateAfter"] or usual.late_after,
        cooldown=texts["cooldown"] or usual.cooldown,
    )
    found.of(check_wait, request.late_after, "lateAfter")
    found.of(check_wait, request.cooldown, "cooldown")
    return request


def _labels(text: str, found: Mistakes) -> dict[str, str]:
    labels: dict[str, str] = {}
    wrong = []
    for number, line in enumerate(text.split("\n"), 1):
        key, colon, value = map(str.strip, line.partition(":"))
        if key in labels:
            wrong.append(f"line {number} gives {quoted(key)} a second time")
        elif colon:
            labels[key] = value
        elif key:
            wrong.append(f"line {number} needs a colon, as in `key: value`")
    found.extend(Invalid(words, field="labels") for words in wrong[:5])
    found.of(check_labels, labels)
    return labels


PAGES: Paths = {"alerts": show, "alerts/new": blank, "alerts/delete": confirm}
ACTIONS: Paths = {"alerts": save, "alerts/new": save, "alerts/delete": delete}
