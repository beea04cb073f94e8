"""The page of the form, for a new job and for an edit alike."""

from collections.abc import Mapping, Sequence

from ....domain.problems import Invalid, Problem, Unavailable
from ....domain.timing.zones import zone_names
from ...service.drafts import Edited
from ..receipts import Notice
from ..visit import View, Visit
from . import controls
from .controls import Texts
from .mistakes import by_control
from .preview import preview_of


async def form_page(
    visit: Visit,
    texts: Texts,
    *,
    job: Edited | None = None,
    problems: Sequence[Problem] = (),
    at_once: str | None = None,
    status: int = 200,
    notices: Sequence[Notice] = (),
    more: Mapping[str, object] = {},
) -> View:
    """`at_once` is why the job would run at once, to which the page then asks for a yes."""
    try:
        tasks = await visit.service.drafts.task_names(visit.call)
        preview = await preview_of(visit, texts, job)
    except Unavailable as problem:  # what was typed matters more than these
        tasks, preview = [], {"instead": problem.detail, "is_wrong": True}
    values = {
        "controls": controls,
        "texts": texts,
        "job": job.view if job else None,
        "mistakes": by_control(problems, texts),
        "at_once": at_once,
        "preview": preview,
        "suggestions": {"tasks": tasks, "zones": zone_names()},
        "opened": None,
        "conflict": None,
        "ended": None,
    }
    if status == 200 and problems:
        status = Invalid.status if problems[0].field else problems[0].status
    return View("form/job", values | dict(more), status, notices)
