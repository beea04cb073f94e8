"""Pauses, resumes and cancels the jobs that were chosen, or all that a filter matches.

They are counted, confirmed and changed. A count or a change that takes more than one request shows
how far it is, in a form that holds all that the next request needs.
"""

from typing import Any, NamedTuple

import msgspec

from ....domain.jobs.search import JobSearch, Sweep
from ....domain.problems import Invalid, Unavailable
from ....domain.requests import MAX_BATCH
from ....domain.text.phrases import counted
from ....domain.timing.times import format_time, parse_time
from ..receipts import Notice
from ..visit import Paths, Redirect, View, Visit, read_query
from .job_filters import JobFilters

# For so long a request begins new steps: the one that opens a page, and each that follows.
FIRST_SECONDS = 0.06
LATER_SECONDS = 1.0
# Their ids have to fit into an address.
MOST_CHOSEN = 150

_DONE = {"pause": "paused", "resume": "resumed", "cancel": "cancelled"}


class _Order(NamedTuple):
    """Which jobs are meant."""

    filters: JobFilters
    chosen: list[str]  # by hand. Then the filters are only the way back to the list
    until: str  # jobs made from then on are left out
    cursor: str  # of the page that they were chosen on

    def way_back(self, **more: list[str]) -> str:
        return self.filters.address("jobs", cursor=self.cursor, **more)

    def search(self, only: list[str] | None = None) -> JobSearch:
        search = (JobFilters(()) if self.chosen else self.filters).search()
        search.job_id = only or self.chosen
        ends = [end for end in (search.end_time, self.until) if end]
        search.end_time = min(ends, key=lambda end: parse_time(end, "endTime"), default=None)
        return search


async def act_on_chosen(visit: Visit) -> View | Redirect:
    order, sweep = _order(visit), _new_sweep(visit)
    if not order.chosen:
        return Redirect(order.way_back(), "none-chosen")
    if sweep.verb == "cancel":
        asking = order.filters.address(
            "change-jobs", verb="cancel", jobId=order.chosen, cursor=order.cursor
        )
        return Redirect(asking)
    return await _change(visit, order, sweep, len(order.chosen), len(order.chosen), [])


async def begin(visit: Visit) -> View:
    """Takes no figures from the address, so that no link can show a false count."""
    if visit.unsent:
        return _as_left(visit._replace(fields=visit.unsent))
    order = _order(visit)
    order = order._replace(until="" if order.chosen else format_time(visit.now))
    return await _count(visit, order, _new_sweep(visit), [], FIRST_SECONDS)


def _as_left(visit: Visit) -> View:
    """Nothing is counted anew, since that could come to more than was asked about."""
    order, sweep, only = _under_way(visit)
    state = _state(sweep, only)
    if not visit.fields["confirmed"]:
        return _view("counting", order, sweep, state)
    state |= {name: _number(visit, name) for name in ("confirmed", "matched")}
    if sweep.reached:
        return _view("changing", order, sweep, state | visit.fields.only("abort"))
    return _view(
        "confirm", order, msgspec.structs.replace(sweep, changed=state["confirmed"]), state
    )


async def go_on(visit: Visit) -> View | Redirect:
    fields = visit.fields
    order, sweep, only = _under_way(visit)
    if not fields["confirmed"]:
        return await _count(visit, order, sweep, only, LATER_SECONDS)
    most, matched = _number(visit, "confirmed"), _number(visit, "matched")
    if fields["stop"]:
        return _ended(visit, order, sweep, most, matched, "stopped")
    return await _change(visit, order, sweep, most, matched, only)


async def _count(
    visit: Visit, order: _Order, sweep: Sweep, only: list[str], seconds: float
) -> View:
    await visit.service.by_filter.count(visit.call, order.search(), sweep, only, seconds)
    if sweep.reached:
        return _view("counting", order, sweep, _state(sweep, only))
    # While they are few, the very jobs that were counted are the ones to change.
    start = msgspec.structs.replace(sweep, changed=0) if only else Sweep(verb=sweep.verb)
    state = _state(start, only) | {"confirmed": sweep.changed, "matched": sweep.seen}
    return _view("confirm", order, sweep, state)


async def _change(
    visit: Visit, order: _Order, sweep: Sweep, most: int, matched: int, only: list[str]
) -> View | Redirect:
    abort, error = bool(visit.fields["abort"]), None
    try:
        capped = await visit.service.by_filter.change(
            visit.call, order.search(only), sweep, most, LATER_SECONDS, abort=abort
        )
    except Unavailable as problem:
        error = problem.detail
    else:
        if not sweep.reached:
            return _ended(visit, order, sweep, most, matched, "capped" if capped else "whole")
    state = _state(sweep, only) | {"confirmed": most, "matched": matched}
    view = _view("changing", order, sweep, state | visit.fields.only("abort"), error)
    return view._replace(status=503) if error else view


def _ended(
    visit: Visit, order: _Order, sweep: Sweep, most: int, matched: int, end: str
) -> Redirect:
    facts = {
        "sweep": msgspec.structs.replace(sweep, reached=None),
        "end": end,
        "left": most - sweep.changed if end == "stopped" else matched - sweep.seen,
        "by_hand": bool(order.chosen),
        "abort": bool(visit.fields["abort"]),
    }
    return Redirect(order.way_back(), "change-jobs", facts)


def notices(visit: Visit) -> list[Notice]:
    done = visit.done
    if not done or not done.is_fresh(visit.now):
        return []
    if done.action == "none-chosen":
        return [Notice("warn", "Nothing was changed: no job was chosen.")]
    if done.action != "change-jobs":
        return []
    facts = done.facts
    sweep, end, left = msgspec.convert(facts["sweep"], Sweep), facts["end"], facts["left"]
    verb = _DONE[sweep.verb]
    said = [f"{verb} {counted(sweep.changed, 'job')}." if sweep.changed else f"No job was {verb}."]
    said += _passed_over(sweep)
    if sweep.running:
        fate = "which is being aborted" if facts["abort"] else "which was not stopped"
        said.append(f"{sweep.running:,} had an attempt running, {fate}.")
    if end == "stopped":
        said.append(f"You stopped it with {left:,} to go.")
    elif end == "capped":
        said.append("That is as many as you confirmed: more have come to match, and were left.")
    elif left > 0:
        why = "could not be found" if facts["by_hand"] else "no longer matched"
        said.append(f"{left:,} {why}.")
    whole = sweep.changed and end == "whole" and not sweep.stuck
    return [Notice("good" if whole else "warn", " ".join(said))]


def _passed_over(sweep: Sweep) -> list[str]:
    were = "was" if sweep.already == 1 else "were"
    words = (
        (sweep.already, f"{were} {'paused already' if sweep.verb == 'pause' else 'not paused'}"),
        (sweep.finished, "had finished already"),
        (sweep.stuck, "could not be resumed, for a stored schedule that cannot be read"),
    )
    return [f"{count:,} {what}." for count, what in words if count]


def _view(
    stage: str, order: _Order, sweep: Sweep, state: dict[str, Any], error: str | None = None
) -> View:
    values = {"order": order, "sweep": sweep, "state": state, "error": error, "stage": stage}
    return View("jobs/change", values | {"done_word": _DONE[sweep.verb], "section": "jobs"})


def _state(sweep: Sweep, only: list[str]) -> dict[str, Any]:
    return {**msgspec.to_builtins(sweep), "only": " ".join(only)}


def _order(visit: Visit) -> _Order:
    chosen = list(dict.fromkeys(visit.fields.all("jobId")))
    if len(chosen) > MOST_CHOSEN:
        raise Invalid(f"choose at most {MOST_CHOSEN} jobs, or change all that match a filter")
    return _Order(
        JobFilters.of(visit.fields), chosen, visit.fields["until"], visit.fields["cursor"]
    )


def _under_way(visit: Visit) -> tuple[_Order, Sweep, list[str]]:
    fields, order = visit.fields, _order(visit)
    if not (order.chosen or order.until):
        raise Invalid("the form does not say when the jobs were counted: begin again from the list")
    sweep = read_query(fields.only(*Sweep.__struct_fields__), Sweep)
    return order, sweep, fields["only"].split()[:MAX_BATCH]


def _new_sweep(visit: Visit) -> Sweep:
    return read_query(visit.fields.only("verb"), Sweep)


def _number(visit: Visit, name: str) -> int:
    text = visit.fields[name]
    if not (text.isascii() and text.isdecimal() and len(text) < 16):
        raise Invalid(f"`{name}` must be a whole number", field=name)
    return int(text)


PAGES: Paths = {"change-jobs": begin}
ACTIONS: Paths = {"jobs": act_on_chosen, "change-jobs": go_on}
