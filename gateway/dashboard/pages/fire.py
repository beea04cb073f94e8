"""One fire's page, and its abort."""

from ....domain.timing.times import format_time, parse_time
from ...service.history.fires import Unfound
from ...service.history.stories import Clues
from ..visit import Paths, Redirect, View, Visit, address
from .job_notices import notices_of_fire
from .timeline import timeline


async def show(visit: Visit) -> View:
    fields = visit.fields
    report = await visit.service.history.fires.report(
        visit.call, visit.ref, visit.fire, _clues(visit), fields["before"], fields["after"]
    )
    if isinstance(report, Unfound):
        return View("job/unfound", {"job": report.job, "search": report, "fire_id": visit.fire})
    values = {
        "job": report.job,
        "report": report,
        "story": report.story,
        "timeline": timeline(report.story.runs, visit.now),
    }
    return View("job/fire", values, notices=notices_of_fire(visit, report))


async def abort(visit: Visit) -> Redirect:
    fires = visit.service.history.fires
    aborted = await fires.abort(visit.call, visit.ref, visit.fire, _clues(visit))
    query = {name: time and format_time(time) for name, time in aborted.clues._asdict().items()}
    location = address(f"jobs/{aborted.job_id}/fires/{aborted.fire_id}", query)
    return Redirect(location, "abort", {"was": aborted.was})


def _clues(visit: Visit) -> Clues:
    given = visit.fields.only(*Clues._fields)
    return Clues(**{name: parse_time(text, name) for name, text in given.items()})


PAGES: Paths = {"jobs/{ref:str}/fires/{fire:str}": show}
ACTIONS: Paths = {"jobs/{ref:str}/fires/{fire:str}": abort}
