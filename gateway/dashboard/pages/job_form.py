"""The addresses of the form for a job, whose parts are in `form/`."""

from ..form import creating, editing
from ..form.preview import preview_of
from ..form.texts import posted
from ..visit import Paths, View, Visit


async def preview(visit: Visit) -> View:
    job = await visit.service.drafts.job(visit.call, visit.ref) if visit.ref else None
    return View("form/preview", {"preview": await preview_of(visit, posted(visit.fields), job)})


PAGES: Paths = {
    "new-job": creating.blank,
    "new-job/preview": preview,
    "jobs/{ref:str}/edit": editing.show,
    "jobs/{ref:str}/edit/preview": preview,
}
ACTIONS: Paths = {"new-job": creating.create, "jobs/{ref:str}/edit": editing.save}
