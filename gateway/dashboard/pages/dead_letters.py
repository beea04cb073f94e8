"""The list of dead letters, and their replay: those chosen, or all that a filter matches."""

from ....domain.models import Page
from ....domain.problems import Invalid, NotFound
from ....domain.requests import DeadLetterFilter, DeadLetterQuery, ReplayRequest
from ....domain.timing.times import format_time
from ..visit import Paths, Redirect, View, Visit, address, read_query

_FILTERS = ("jobId", "type", "errorCode", "label")


async def search(visit: Visit) -> View:
    filters, error = visit.fields.only(*_FILTERS), None
    try:
        query = read_query(filters | visit.fields.only("cursor"), DeadLetterQuery)
        page = await visit.service.reads.dead_letters(visit.call, query)
    except (Invalid, NotFound) as problem:
        page, error = Page(items=[], next_cursor=None), problem.detail
    values = {"page": page, "filters": filters, "error": error}
    return View("dead_letters/list", values, 422 if error else 200)


async def confirm(visit: Visit) -> View:
    """Counts what would be replayed. What fails after this moment is left out."""
    filters, until = visit.fields.only(*_FILTERS), format_time(visit.now)
    wanted = read_query(filters | {"endTime": until}, DeadLetterFilter)
    request = ReplayRequest(filter=wanted, dry_run=True)
    found = (await visit.service.manual_fires.replay(visit.call, request)).value
    values = {"found": found, "filters": filters, "until": until, "rate": request.rate}
    return View("dead_letters/replay", values)


async def replay_matching(visit: Visit) -> Redirect:
    wanted = read_query(visit.fields.only(*_FILTERS, "endTime"), DeadLetterFilter)
    return await _replay(visit, ReplayRequest(filter=wanted))


async def replay_chosen(visit: Visit) -> Redirect:
    return await _replay(visit, ReplayRequest(fire_ids=visit.fields.all("fireId")))


async def _replay(visit: Visit, request: ReplayRequest) -> Redirect:
    replayed = (await visit.service.manual_fires.replay(visit.call, request)).value
    filters = visit.fields.only(*_FILTERS)
    return Redirect(address("dead-letters", filters), "replay", {"count": replayed.count})


PAGES: Paths = {"dead-letters": search, "dead-letters/replay": confirm}
ACTIONS: Paths = {"dead-letters": replay_chosen, "dead-letters/replay": replay_matching}
