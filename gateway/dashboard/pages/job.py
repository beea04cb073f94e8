"""A job's page, and what can be done to a job."""

from typing import Any

from ....domain.ids import as_uuid
from ....domain.models import FINISHED, Job
from ....domain.problems import Conflict, Invalid, quoted
from ....domain.text.diagnosis import was_skipped
from ....domain.timing.times import format_time
from ...service.history.runs import RunsWanted
from ..visit import Paths, Redirect, View, Visit, address
from .job_notices import notices_of_job
from .timeline import timeline

_RUNS, _NEXT_FIRES = 20, 5


async def show(visit: Visit) -> View:
    call, fields, history = visit.call, visit.fields, visit.service.history
    report = await history.jobs.report(call, visit.ref)
    job = report.job
    wanted = RunsWanted(kind=fields["status"], job_id=job.job_id)
    runs = await history.runs.search(call, wanted, fields["cursor"], _RUNS)
    next_fires = []
    if job.schedule.recurring:
        next_fires = await visit.service.reads.next_fires(call, job.job_id, _NEXT_FIRES)
    values = {
        "job": job,
        "report": report,
        "is_editable": job.status not in FINISHED or (job.status == "FAILED" and report.letter),
        "culprit": _culprit(job),
        "predecessors": await history.jobs.predecessors(call, job, fields["follows"]),
        "followers": await history.jobs.followers(job, fields["followers"]),
        "next_fires": next_fires,
        "timeline": timeline(runs.items, visit.now),
        "runs": runs,
        "places": fields.only("status", "cursor", "follows", "followers"),
    }
    return View("job/job", values, notices=await notices_of_job(visit, report))


def _culprit(job: Job) -> str | None:
    """The job for whose ending a follower was skipped. Only the skip's words still tell."""
    if not (job.last_run and was_skipped(job)):
        return None
    return next(filter(None, map(as_uuid, (job.last_run.error or "").split(",")[0].split())), None)


async def act(visit: Visit) -> Redirect:
    action = visit.fields["action"]
    if action not in ("trigger", "pause", "resume", "cancel"):
        raise Invalid(f"there is no action {quoted(action)}")
    # Its answer alone would not tell whether an action has changed anything.
    before = await visit.service.reads.job(visit.call, visit.ref)
    try:
        facts = await _carry_out(visit, action, before)
    except Conflict as conflict:
        if conflict.code != "job_finished":
            raise
        facts = {"refused": True}
    return Redirect(address(f"jobs/{before.job_id}"), action, facts)


async def _carry_out(visit: Visit, action: str, before: Job) -> dict[str, Any]:
    service, call, job_id = visit.service, visit.call, before.job_id
    if action == "trigger":
        fire = (await service.manual_fires.trigger(call, job_id)).value
        return {"fire": fire.fire_id, "at": format_time(fire.scheduled_for)}
    if action == "cancel":
        abort = bool(visit.fields["abort"])
        job = await service.edits.cancel(call, job_id, abort=abort)
        changed = job.version != before.version
        return {
            "refused": job.status != "CANCELLED" or (was_skipped(job) and not changed),
            "changed": changed,
            "abort": abort,
            "last_run": job.last_run and job.last_run.run_id,
        }
    job = await (service.edits.pause if action == "pause" else service.edits.resume)(call, job_id)
    return {"changed": job.version != before.version}


PAGES: Paths = {"jobs/{ref:str}": show}
ACTIONS: Paths = {"jobs/{ref:str}": act}
