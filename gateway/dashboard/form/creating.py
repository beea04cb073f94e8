"""The form for a new job."""

from ....domain.problems import Problem
from ...service.access import writer
from ..visit import Redirect, View, Visit, address
from .at_once import why_at_once
from .mistakes import warnings_of
from .page import form_page
from .reading import Reading
from .texts import posted


async def blank(visit: Visit) -> View:
    writer(visit.call)
    # Not Now: that has to be chosen.
    return await form_page(visit, {**posted(visit.fields), "when": visit.fields["when"] or "runAt"})


async def create(visit: Visit) -> View | Redirect:
    writer(visit.call)
    texts, button = posted(visit.fields), visit.fields["button"]
    if button == "preview":
        return await form_page(visit, texts)
    reading = Reading(texts)
    request, problems = reading.request(), reading.mistakes
    at_once = None
    if reading.is_complete:
        at_once = why_at_once(request, None, visit.now, by_enter=button == "enter")
    if not problems and (button == "run" or not at_once):
        # Before any other check: to the second of a double click, the name would look taken.
        try:
            job = (await visit.service.creation.create(visit.call, request)).value
            return Redirect(address(f"jobs/{job.job_id}"), "create", warnings_of(job))
        except Problem as problem:
            problems = problem.errors
    if all(problem.field for problem in problems):
        problems += await visit.service.drafts.mistakes(visit.call, request, None)
    return await form_page(visit, texts, problems=problems, at_once=at_once)
