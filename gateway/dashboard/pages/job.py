"""A job's page, and what can be done to a job."""

from contextlib import suppress

from ....domain.models import Job
from ....domain.problems import Invalid, NotFound, quoted
from ....domain.requests import DeadLetterQuery, PageQuery, RunQuery
from ....domain.text import diagnosis
from ....domain.text.waiting import NAMED
from ..receipts import Notice
from ..visit import Paths, Redirect, View, Visit, address, read_query
from .timeline import timeline

_DONE = {
    "create": "The job was created.",
    "trigger": "One extra fire is due now.",
    "pause": "The job was paused.",
    "resume": "The job was resumed.",
    "cancel": "The job was cancelled.",
}


async def show(visit: Visit) -> View:
    service, call, reads = visit.service, visit.call, visit.service.reads
    job = await reads.job(call, visit.ref)
    filters = visit.fields.only("status")
    query = read_query(filters | visit.fields.only("cursor") | {"limit": "20"}, RunQuery)
    runs = await reads.runs(call, query, job.job_id)
    letters = await reads.dead_letters(call, DeadLetterQuery(job_id=job.job_id, limit=1))
    tasks = (await service.statistics.tasks(call)).items
    task, limit = next((task for task in tasks if task.name == job.type), None), None
    if job.limit_name:
        with suppress(NotFound):
            limit = await service.limits.get(call, job.limit_name)
    holds = (await service.holds.all(call)).items
    findings = diagnosis.of_job(job, task, limit, holds, service.statistics.nodes(), visit.now)
    if letters.items:
        findings = diagnosis.with_dead_letter(findings, letters.items[0], visit.now)
    values = {
        "job": job,
        "findings": findings,
        "predecessors": await _predecessors(visit, job),
        "next_fires": await reads.next_fires(call, job.job_id, 5),
        "timeline": timeline(runs.items, visit.now),
        "runs": runs,
        "filters": filters,
        "events": (await reads.events(call, job.job_id, PageQuery(limit=10))).items,
    }
    return View("job/job", values, notices=_notices(visit))


def _notices(visit: Visit) -> list[Notice]:
    done = visit.done
    return [Notice("good", _DONE[done.action])] if done and done.is_fresh(visit.now) else []


async def _predecessors(visit: Visit, job: Job) -> dict[str, Job | None]:
    """The first few that it follows, by id. None stands for one that is no longer kept."""
    found: dict[str, Job | None] = dict.fromkeys(job.after.jobs[:NAMED] if job.after else ())
    for job_id in found:
        with suppress(NotFound):
            found[job_id] = await visit.service.reads.job(visit.call, job_id)
    return found


async def act(visit: Visit) -> Redirect:
    service, call, ref = visit.service, visit.call, visit.ref
    match action := visit.fields["action"]:
        case "trigger":
            job_id = (await service.manual_fires.trigger(call, ref)).value.job_id
        case "pause":
            job_id = (await service.edits.pause(call, ref)).job_id
        case "resume":
            job_id = (await service.edits.resume(call, ref)).job_id
        case "cancel":
            abort = bool(visit.fields["abort"])
            job_id = (await service.edits.cancel(call, ref, abort=abort)).job_id
        case _:
            raise Invalid(f"there is no action {quoted(action)}")
    return Redirect(address(f"jobs/{job_id}"), action)


PAGES: Paths = {"jobs/{ref:str}": show}
ACTIONS: Paths = {"jobs/{ref:str}": act}
