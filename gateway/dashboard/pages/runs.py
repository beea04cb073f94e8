"""The runs of all jobs."""

from datetime import datetime

from ....domain.problems import Invalid
from ....domain.timing.durations import parse_duration
from ....domain.timing.times import parse_time
from ....domain.timing.zones import zone
from ...service.history.runs import KINDS, RunsWanted
from ..visit import Fields, Paths, View, Visit

_SPANS = {"15m": "15 min", "1h": "1 hour", "1d": "1 day", "7d": "7 days"}
_BOUNDS = ("startTime", "endTime")
_RUNS = 50


async def search(visit: Visit) -> View:
    fields, page, error = visit.fields, None, None
    filters = fields.only("status", "type") | (fields.only(*_BOUNDS) or fields.only("last"))
    # As the controls for them need it: in UTC, and without saying so.
    bounds = dict.fromkeys(_BOUNDS, "")
    try:
        start, end = times = [_time(fields, name) for name in _BOUNDS]
        bounds = {
            n: f"{t:%Y-%m-%dT%H:%M:%S}" if t else "" for n, t in zip(_BOUNDS, times, strict=True)
        }
        if start and end and end <= start:
            raise Invalid("the time under From must be earlier than that under To")
        if "last" in filters:
            start = visit.now - parse_duration(filters["last"], "last")
        is_now = (start is None or start <= visit.now) and (end is None or visit.now < end)
        wanted = RunsWanted(fields["status"], fields["type"], start, end, with_running=is_now)
        page = await visit.service.history.runs.search(visit.call, wanted, fields["cursor"], _RUNS)
    except Invalid as problem:
        error = problem.detail
    values = {
        "page": page,
        "error": error,
        "filters": filters,
        "bounds": bounds,
        "kinds": list(KINDS),
        "spans": _SPANS,
    }
    return View("runs/list", values, 422 if error else 200)


def _time(fields: Fields, name: str) -> datetime | None:
    return parse_time(fields[name], name, zone("UTC")) if fields[name] else None


PAGES: Paths = {"runs": search}
ACTIONS: Paths = {}
