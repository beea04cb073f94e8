"""What is due next, across all jobs."""

from ....domain.timing.times import EARLIEST
from ..visit import Paths, View, Visit
from .job_filters import JobFilters
from .jobs import listing


async def show(visit: Visit) -> View:
    coming = "true" if visit.fields["coming"] == "true" else ""
    filters = JobFilters.of(visit.fields, ("type",))
    values = await listing(visit, "due", filters, visit.now if coming else EARLIEST, coming=coming)
    survey = await visit.service.statistics.survey(visit.call)
    values |= {"coming": coming, "tasks": survey.tasks, "cut": survey.cut}
    return View("jobs/due", values, 422 if values["error"] else 200)


PAGES: Paths = {"due": show}
ACTIONS: Paths = {}
