"""The list of dead letters and their causes, and replaying or discarding some of them."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from ....domain.problems import Invalid, NotFound
from ....domain.requests import DeadLetterFilter, ReplayRequest, Request
from ....domain.timing.times import parse_time
from ....store.letters.actions import Kind
from ...service.access import writer
from ...service.letters.actions import Order
from ...service.letters.browsing import Choice, Counting
from ..receipts import Notice
from ..visit import Fields, Paths, Redirect, View, Visit, address, read_query
from .letter_reports import Report, report_of, state_of_fire

_RATE = int(ReplayRequest().rate)
# For so long after its end, the page that an action has led to tells how it went.
_TOLD_FOR = timedelta(seconds=60)


class _Confirmed(Request):
    count: Annotated[int, Meta(ge=1, lt=1 << 31)]
    until: str
    rate: Annotated[int, Meta(ge=1, le=1_000_000)] = _RATE


async def search(visit: Visit) -> View:
    fields, filters = visit.fields, _filters(visit.fields)
    # First, so that a letter which is said to have failed again is in the list too.
    notices, earlier = await _actions(visit)
    listing = error = None
    try:
        listing = await visit.service.letters.listing(
            visit.call, _matching(filters), fields["cursor"], fields["causes"]
        )
    except (Invalid, NotFound) as problem:
        error = problem.detail
    values = {"listing": listing, "filters": filters, "error": error, "earlier": earlier}
    return View("dead_letters/list", values, 422 if error else 200, notices)


async def _actions(visit: Visit) -> tuple[list[Notice], list[Report]]:
    """Notices of the visitor's own and of all that are under way, and the other recent ones."""
    done, notices, earlier = visit.done, [], []
    if done and done.action == "no-letters" and done.is_fresh(visit.now):
        notices.append(Notice("warn", "No dead letter was chosen, so nothing was done."))
    own = done.facts["id"] if done and done.action == "letters" else None
    for progress in await visit.service.letter_actions.latest(visit.call, own):
        report, over_at = report_of(progress, visit.now), progress.over_at
        if over_at is None or (progress.action.id == own and visit.now - over_at < _TOLD_FOR):
            link = "Progress" if over_at is None else "Details", report.address
            notices.append(Notice(report.tone, f"{report.title}: {report.summary}.", link))
        else:
            earlier.append(report)
    return notices, earlier


async def act_on_chosen(visit: Visit) -> View | Redirect:
    writer(visit.call)
    filters, fire_ids = _filters(visit.fields), _fire_ids(visit.fields)
    if not fire_ids:
        return Redirect(address("dead-letters", filters), "no-letters")
    if visit.fields["action"] == "discard":
        return await confirm("discard", visit)
    order = Order("replay", _choice(visit.fields), len(fire_ids), None, _RATE)
    return await _begin(visit, order, filters)


async def confirm(kind: Kind, visit: Visit) -> View:
    """Counts what would be taken. What fails after this moment is left out."""
    fields, filters = visit.fields, _filters(visit.fields)
    shown = None
    if visit.unsent and visit.unsent["until"]:
        form = read_query(visit.unsent.only("count", "until"), _Confirmed)
        shown = form.count, parse_time(form.until, "until")
    letters = visit.service.letters
    census = await letters.census(visit.call, _choice(fields), fields["cursor"], shown)
    values: dict[str, Any] = {
        "kind": kind,
        "census": census,
        "filters": filters,
        "fire_ids": _fire_ids(fields),
        "back": address("dead-letters", filters, cause=None),
        "rate": _RATE,
    }
    if isinstance(census, Counting):
        onward = address(f"dead-letters/{kind}", filters, cursor=census.cursor)
        return View("dead_letters/counting", values | {"onward": onward})
    return View("dead_letters/confirm", values)


async def act_on_confirmed(kind: Kind, visit: Visit) -> Redirect:
    writer(visit.call)
    form = read_query(visit.fields.only("count", "until", "rate"), _Confirmed)
    until = parse_time(form.until, "until")
    order = Order(kind, _choice(visit.fields), form.count, until, form.rate)
    # What fails again may have another cause, and must be in view.
    return await _begin(visit, order, _filters(visit.fields) | {"cause": ""})


async def _begin(visit: Visit, order: Order, filters: dict[str, str]) -> Redirect:
    action_id = await visit.service.letter_actions.begin(visit.call, order)
    return Redirect(address("dead-letters", filters), "letters", {"id": action_id})


async def show_progress(visit: Visit) -> View:
    actions = visit.service.letter_actions
    progress = await actions.progress(visit.call, visit.ref)
    fires = await actions.first_fires(progress.action)
    values = {
        "report": report_of(progress, visit.now),
        "fires": [(fire, state_of_fire(state)) for fire, state in fires],
    }
    return View("dead_letters/progress", values)


async def stop(visit: Visit) -> Redirect:
    action_id = await visit.service.letter_actions.stop(visit.call, visit.ref)
    return Redirect(address(f"dead-letters/progress/{action_id}"))


def _filters(fields: Fields) -> dict[str, str]:
    """`jobId` is the API's name for `job`."""
    job = fields["job"] or fields["jobId"]
    return ({"job": job} if job else {}) | fields.only("type", "errorCode", "label", "cause")


def _fire_ids(fields: Fields) -> Sequence[str]:
    return sorted({fire_id.lower() for fire_id in fields.all("fireId")})


def _matching(filters: dict[str, str]) -> Choice:
    query = {"jobId" if name == "job" else name: value for name, value in filters.items()}
    cause = query.pop("cause", "")
    return Choice(read_query(query, DeadLetterFilter), cause)


def _choice(fields: Fields) -> Choice:
    """Beside chosen rows, the filters only say which list to return to."""
    if fire_ids := _fire_ids(fields):
        return Choice(DeadLetterFilter(), fire_ids=fire_ids)
    return _matching(_filters(fields))


PAGES: Paths = {
    "dead-letters": search,
    "dead-letters/replay": partial(confirm, "replay"),
    "dead-letters/discard": partial(confirm, "discard"),
    "dead-letters/progress/{ref:str}": show_progress,
}
ACTIONS: Paths = {
    "dead-letters": act_on_chosen,
    "dead-letters/replay": partial(act_on_confirmed, "replay"),
    "dead-letters/discard": partial(act_on_confirmed, "discard"),
    "dead-letters/progress/{ref:str}": stop,
}
