"""Limits: their use, what waits for them, and their form."""

from urllib.parse import unquote

from ....domain.callers import Call
from ....domain.limits import define_limit, limit_arguments
from ....domain.models import Limit
from ....domain.problems import Invalid, Mistakes
from ....domain.requests import LimitRequest, PerKeyRequest
from ....domain.timing.durations import format_duration
from ...service.access import writer
from ...service.rules.lists import LimitState
from ..visit import Paths, Redirect, View, Visit, read_query
from . import editing
from .editing import Form, Texts

# In the order of `LimitDefinition`, and named as the API names them in its mistakes.
_CAPS = ("concurrency", "rate", "per", "perKey.concurrency", "perKey.rate", "perKey.per")
_KEYS_SHOWN = 10


async def show(visit: Visit) -> View:
    lists, fields = visit.service.rule_lists, visit.fields
    notices = await editing.notices(visit, "limit", lists.limit)
    if fields["name"]:
        state = await lists.limit(visit.call, fields["name"])
        return _one(state, Form(_texts(state), editing.digest(state.caps)))._replace(
            notices=notices
        )
    page = await lists.limits(visit.call, fields["nameContains"], fields["cursor"])
    return View("rules/limits", {"page": page, "shown": _shown}, notices=notices)


async def blank(visit: Visit) -> View:
    writer(visit.call)
    return _one(None, Form({name: visit.fields[name] for name in ("name", *_CAPS)}))


async def save(visit: Visit) -> View | Redirect:
    writer(visit.call)
    service, found = visit.service, Mistakes()
    texts = {name: visit.fields[name] for name in ("name", *_CAPS)}
    state = await editing.if_there(service.rule_lists.limit(visit.call, texts["name"]))
    request = _request(texts, found)

    async def put(call: Call, name: str) -> Limit:
        return await service.limits.put(call, name, request)

    async def is_stored() -> bool:
        now = await editing.if_there(service.rule_lists.limit(visit.call, texts["name"]))
        return now is not None and now.caps == define_limit(request)

    present = editing.digest(state.caps) if state else ""
    result = await editing.save(visit, "limit", texts, present, found, put, is_stored)
    return result if isinstance(result, Redirect) else _one(state if result.seen else None, result)


async def confirm(visit: Visit) -> View:
    writer(visit.call)
    state = await visit.service.rule_lists.limit(visit.call, visit.fields["name"])
    return View("rules/delete_limit", {"state": state})


async def delete(visit: Visit) -> Redirect:
    return await editing.delete(visit, "limit", visit.service.limits.delete)


def _one(state: LimitState | None, form: Form) -> View:
    is_keyed = state and (state.caps.key_concurrency or state.caps.key_rate)
    keys = state.use.keys[:_KEYS_SHOWN] if state and is_keyed else []
    named = [(unquote(key.key), key) for key in keys]
    values = {"state": state, "form": form, "keys": named, "shown": _shown}
    return View("rules/limit", values, 422 if form.mistakes else 200)


def _shown(state: LimitState) -> Limit:
    return Limit(name=state.name, **limit_arguments(state.caps), running=state.use.running)


def _texts(state: LimitState) -> Texts:
    written = (
        "" if cap is None else str(cap) if isinstance(cap, int) else format_duration(cap)
        for cap in state.caps
    )
    return {"name": state.name, **dict(zip(_CAPS, written, strict=True))}


def _request(texts: Texts, found: Mistakes) -> LimitRequest:
    own, each = _caps(texts, "", found), _caps(texts, "perKey.", found)
    request = LimitRequest(
        concurrency=own.concurrency,
        rate=own.rate,
        per=own.per,
        per_key=None if each == PerKeyRequest() else each,
    )
    found.of(define_limit, request)
    for problem in found:
        if problem.field == "perKey":
            problem.field = "perKey.rate"
    return request


def _caps(texts: Texts, prefix: str, found: Mistakes) -> PerKeyRequest:
    """A wrong number counts as 1, so that the rules between fields can still be checked."""
    numbers: dict[str, int | None] = {}
    for name in ("concurrency", "rate"):
        try:
            numbers[name] = getattr(read_query({name: texts[prefix + name]}, PerKeyRequest), name)
        except Invalid as problem:
            problem.field, numbers[name] = prefix + name, 1
            found.add(problem)
    return PerKeyRequest(**numbers, per=texts[f"{prefix}per"] or None)


PAGES: Paths = {"limits": show, "limits/new": blank, "limits/delete": confirm}
ACTIONS: Paths = {"limits": save, "limits/new": save, "limits/delete": delete}
