"""The list of jobs."""

from ....domain.ids import as_uuid
from ....domain.models import Page
from ....domain.problems import Invalid
from ....domain.requests import JobQuery
from ..visit import Paths, Redirect, View, Visit, address, read_query

_FILTERS = ("namePrefix", "status", "lastRunStatus", "type", "label")


async def search(visit: Visit) -> View | Redirect:
    if job_id := as_uuid(visit.fields["namePrefix"]):
        return Redirect(address(f"jobs/{job_id}"))
    filters, error = visit.fields.only(*_FILTERS), None
    try:
        query = read_query(filters | visit.fields.only("cursor"), JobQuery)
        page = await visit.service.reads.jobs(visit.call, query)
    except Invalid as problem:
        page, error = Page(items=[], next_cursor=None), problem.detail
    return View(
        "jobs/list", {"page": page, "filters": filters, "error": error}, 422 if error else 200
    )


PAGES: Paths = {"jobs": search}
ACTIONS: Paths = {}
