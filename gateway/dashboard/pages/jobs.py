"""The list of jobs."""

from datetime import datetime
from typing import Any

from ....domain.ids import as_uuid
from ....domain.jobs.search import JobSearch
from ....domain.problems import Invalid
from ...service.bulk.searches import Hits
from ..visit import Paths, Redirect, View, Visit, address
from .job_changes import notices
from .job_filters import REASONS, JobFilters


async def search(visit: Visit) -> View | Redirect:
    searches, call, fields = visit.service.searches, visit.call, visit.fields
    # An id that is no job's may still be a part of a name.
    job_id = as_uuid(fields["nameContains"] or fields["namePrefix"])
    if job_id and (await searches.jobs(call, JobSearch(job_id=[job_id]), ())).items:
        return Redirect(address(f"jobs/{job_id}"))
    values = await listing(visit, "jobs", JobFilters.of(fields))
    limit = "" if values["error"] else fields["limitName"]
    values["unknown_limit"] = limit if limit and not await searches.has_limit(call, limit) else None
    listed = {hit.job.job_id for hit in values["hits"]}
    chosen = visit.unsent.all("jobId") if visit.unsent else []
    values["away"] = [job_id for job_id in chosen if job_id not in listed]
    return View("jobs/list", values, 422 if values["error"] else 200, notices(visit))


async def listing(
    visit: Visit, path: str, filters: JobFilters, due_from: datetime | None = None, **kept: str
) -> dict[str, Any]:
    """A page that is not yet full leads `further`: to itself, with what it has found so far."""
    fields, hits, error = visit.fields, Hits(), None
    try:
        query = filters.search(cursor=fields["reached"] or fields["cursor"])
        hits = await visit.service.searches.jobs(visit.call, query, fields.all("found"), due_from)
    except Invalid as problem:
        error = problem.detail
    further = following = None
    if hits.unfinished:
        found = [hit.job.job_id for hit in hits.items]
        further = filters.address(
            path, **kept, cursor=fields["cursor"], reached=hits.reached, found=found
        )
    elif hits.reached:
        following = filters.address(path, **kept, cursor=hits.reached)
    return {
        "hits": hits.items,
        "filters": filters,
        "error": error,
        "first": filters.address(path, **kept) if fields["cursor"] else None,
        "further": further,
        "following": following,
        "reasons": REASONS,
    }


PAGES: Paths = {"jobs": search}
ACTIONS: Paths = {}
