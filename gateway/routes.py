"""Every route of the API: where it is, what it takes and answers, and who does the work.

The HTTP app, the NATS subjects and the OpenAPI document are all made from this table.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

from ..domain import models, requests
from ..domain.callers import Answer, Call
from ..domain.models import Job, Page
from ..domain.problems import Conflict, Forbidden, Invalid, NotFound, Problem, VersionMismatch
from .service.filters import page_by_name
from .service.service import Service
from .service.waits import Departure

_ERRORS_OF_EVERY_ROUTE = (400, 401, 413, 422, 429, 500, 503)


class Asked(Struct, gc=False):
    """A request that has been read. `query` and `body` have the types that its route names."""

    call: Call
    ref: str  # the path's `{jobId}`, `{name}` or `{task}`
    query: Any
    body: Any
    departure: Departure


class Upserted(Struct, gc=False):
    value: Job | models.Hold
    created: bool


class Route(Struct, frozen=True, kw_only=True):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    alias: str | None = None  # a second path
    # Over NATS it answers on `<namespace>.v1.jobs.<subject>`. Two routes may share a subject if
    # only one has a `{jobId}`: a request that has the field `ref_field` is for that one.
    subject: str | None = None
    ref_field: str = "jobId"
    summary: str
    work: Callable[[Service, Asked], Awaitable[object | Answer[Any] | Upserted]]
    answer: Any  # the type of the answer's body
    query: type[Struct] = requests.Nothing
    body: type[Struct] = requests.Nothing
    status: int = 200
    upserts: bool = False  # answers 201 instead if it has created something
    idempotent: bool = False  # honours `Idempotency-Key`
    conditional: bool = False  # honours `If-Match` and `If-None-Match`
    errors: tuple[type[Problem], ...] = ()  # beside those of every route

    def error_statuses(self) -> list[int]:
        statuses = {*_ERRORS_OF_EVERY_ROUTE, *(error.status for error in self.errors)}
        if self.conditional:
            statuses.add(VersionMismatch.status)
        return sorted(statuses)


async def _upserted(put: Awaitable[tuple[Job | models.Hold, bool]]) -> Upserted:
    return Upserted(*await put)


async def _cancel_job(s: Service, a: Asked) -> Job:
    if a.query.erase:
        return await s.erasure.erase(a.call, a.ref, dry_run=a.query.dry_run)
    if a.query.dry_run:
        raise Invalid("for one job, `dryRun` goes only with `erase`", field="dryRun")
    return await s.edits.cancel(a.call, a.ref, abort=a.query.abort)


_JOBS = {
    "createJob": Route(
        method="POST",
        path="/v1/jobs",
        alias="/jobs",
        subject="create",
        summary="Create a job",
        body=requests.JobRequest,
        work=lambda s, a: s.creation.create(a.call, a.body),
        answer=Job,
        status=201,
        idempotent=True,
        errors=(Forbidden, Conflict),
    ),
    "listJobs": Route(
        method="GET",
        path="/v1/jobs",
        alias="/jobs",
        subject="list",
        summary="List jobs: newest first, by name, or by when they are next due",
        query=requests.JobQuery,
        work=lambda s, a: s.reads.jobs(a.call, a.query),
        answer=Page[Job],
    ),
    "cancelJobs": Route(
        method="DELETE",
        path="/v1/jobs",
        subject="cancel",
        summary="Cancel or erase every job that has the given labels",
        query=requests.CancelByLabelQuery,
        work=lambda s, a: s.by_label.cancel(a.call, a.query),
        answer=models.Cancelled,
        errors=(Forbidden, Conflict),
    ),
    "updateJobs": Route(
        method="PATCH",
        path="/v1/jobs",
        subject="update",
        summary="Pause or resume every job that has the given labels",
        query=requests.LabelQuery,
        body=requests.PauseRequest,
        work=lambda s, a: s.by_label.set_paused(a.call, a.query.label, paused=a.body.paused),
        answer=models.Counted,
        errors=(Forbidden, Conflict),
    ),
    "createJobs": Route(
        method="POST",
        path="/v1/jobs/batch",
        subject="batch",
        summary="Create up to 1,000 jobs, all or none",
        body=requests.BatchRequest,
        work=lambda s, a: s.creation.create_batch(a.call, a.body.jobs),
        answer=models.Batch,
        status=201,
        idempotent=True,
        errors=(Forbidden, Conflict),
    ),
    "putJobs": Route(
        method="PUT",
        path="/v1/jobs/batch",
        summary="Create or replace up to 1,000 named jobs, all or none",
        body=requests.BatchRequest,
        work=lambda s, a: s.edits.put_batch(a.call, a.body.jobs),
        answer=models.Batch,
        conditional=True,
        errors=(Forbidden, Conflict),
    ),
    "applySet": Route(
        method="POST",
        path="/v1/sets/apply",
        summary="Put those of up to 1,000 recurring jobs that have never been applied, all or none",
        body=requests.ApplyRequest,
        work=lambda s, a: s.sets.apply(a.call, a.body),
        answer=models.Applied,
        errors=(Forbidden, Conflict),
    ),
    "getJob": Route(
        method="GET",
        path="/v1/jobs/{jobId}",
        subject="get",
        summary="Read a job, or wait for it to finish",
        query=requests.WaitQuery,
        work=lambda s, a: s.waits.job(a.call, a.ref, a.query.wait, a.departure),
        answer=Job,
        errors=(NotFound,),
    ),
    "putJob": Route(
        method="PUT",
        path="/v1/jobs/{jobId}",
        subject="put",
        ref_field="name",
        summary="Create or replace the job of this name",
        body=requests.JobRequest,
        work=lambda s, a: _upserted(s.edits.put(a.call, a.ref, a.body)),
        answer=Job,
        upserts=True,
        conditional=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "updateJob": Route(
        method="PATCH",
        path="/v1/jobs/{jobId}",
        subject="update",
        summary="Replace the given fields of a job",
        body=requests.JobRequest,
        work=lambda s, a: s.edits.update(a.call, a.ref, a.body),
        answer=Job,
        conditional=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "cancelJob": Route(
        method="DELETE",
        path="/v1/jobs/{jobId}",
        subject="cancel",
        summary="Cancel a job's future fires and retries, or erase it",
        query=requests.CancelQuery,
        work=_cancel_job,
        answer=Job,
        conditional=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "pauseJob": Route(
        method="POST",
        path="/v1/jobs/{jobId}/pause",
        subject="pause",
        summary="Hold a job's fires and retries",
        work=lambda s, a: s.edits.pause(a.call, a.ref),
        answer=Job,
        conditional=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "resumeJob": Route(
        method="POST",
        path="/v1/jobs/{jobId}/resume",
        subject="resume",
        summary="Let a paused job go on",
        work=lambda s, a: s.edits.resume(a.call, a.ref),
        answer=Job,
        conditional=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "triggerJob": Route(
        method="POST",
        path="/v1/jobs/{jobId}/trigger",
        subject="trigger",
        summary="Add one fire, due now",
        work=lambda s, a: s.manual_fires.trigger(a.call, a.ref),
        answer=models.Triggered,
        status=202,
        idempotent=True,
        conditional=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "backfillJob": Route(
        method="POST",
        path="/v1/jobs/{jobId}/backfill",
        summary="Run the occurrences of a past range",
        body=requests.BackfillRequest,
        work=lambda s, a: s.manual_fires.backfill(a.call, a.ref, a.body),
        answer=models.Backfilled,
        idempotent=True,
        conditional=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "previewSchedule": Route(
        method="POST",
        path="/v1/schedules/preview",
        summary="Show when a schedule would fire",
        body=requests.PreviewRequest,
        work=lambda s, a: s.reads.preview(a.call, a.body),
        answer=models.Preview,
    ),
}

_HISTORY = {
    "listJobRuns": Route(
        method="GET",
        path="/v1/jobs/{jobId}/runs",
        subject="runs",
        summary="List a job's runs, newest first",
        query=requests.RunQuery,
        work=lambda s, a: s.reads.runs(a.call, a.query, a.ref),
        answer=Page[models.Run],
        errors=(NotFound,),
    ),
    "listJobEvents": Route(
        method="GET",
        path="/v1/jobs/{jobId}/events",
        summary="List what was done to a job, by whom and when",
        query=requests.PageQuery,
        work=lambda s, a: s.reads.events(a.call, a.ref, a.query),
        answer=Page[models.Event],
        errors=(NotFound,),
    ),
    "listRuns": Route(
        method="GET",
        path="/v1/runs",
        subject="runs",
        summary="List the runs of all jobs, newest first",
        query=requests.RunQuery,
        work=lambda s, a: s.reads.runs(a.call, a.query),
        answer=Page[models.Run],
    ),
    "listDeadLetters": Route(
        method="GET",
        path="/v1/dead-letters",
        summary="List fires that failed for good",
        query=requests.DeadLetterQuery,
        work=lambda s, a: s.reads.dead_letters(a.call, a.query),
        answer=Page[models.DeadLetter],
        errors=(NotFound,),
    ),
    "replayDeadLetters": Route(
        method="POST",
        path="/v1/dead-letters/replay",
        summary="Run dead letters again, with fresh retries",
        body=requests.ReplayRequest,
        work=lambda s, a: s.manual_fires.replay(a.call, a.body),
        answer=models.Replayed,
        idempotent=True,
        errors=(Forbidden, NotFound, Conflict),
    ),
    "discardDeadLetters": Route(
        method="DELETE",
        path="/v1/dead-letters",
        summary="Remove dead letters for good",
        query=requests.DiscardQuery,
        work=lambda s, a: s.discards.discard(a.call, a.query),
        answer=models.Counted,
        errors=(Forbidden, NotFound),
    ),
    "listTasks": Route(
        method="GET",
        path="/v1/tasks",
        summary="List tasks with their workers and backlog",
        work=lambda s, a: page_by_name(s.statistics.tasks(a.call), a.query),
        query=requests.NamedQuery,
        answer=Page[models.TaskInfo],
    ),
    "getStats": Route(
        method="GET",
        path="/v1/stats",
        summary="Read rates and lateness",
        query=requests.StatsQuery,
        work=lambda s, a: s.statistics.stats(a.call, a.query),
        answer=models.Stats,
    ),
}

_HOLDS = {
    "listHolds": Route(
        method="GET",
        path="/v1/holds",
        summary="List the tasks that are on hold",
        query=requests.NamedQuery,
        work=lambda s, a: page_by_name(s.holds.all(a.call), a.query),
        answer=Page[models.Hold],
    ),
    "putHold": Route(
        method="PUT",
        path="/v1/holds/{task}",
        summary="Start no fire of this task until the hold is lifted",
        body=requests.HoldRequest,
        work=lambda s, a: _upserted(s.holds.put(a.call, a.ref)),
        answer=models.Hold,
        upserts=True,
        conditional=True,
        errors=(Forbidden, NotFound),
    ),
    "deleteHold": Route(
        method="DELETE",
        path="/v1/holds/{task}",
        summary="Lift the hold on this task",
        work=lambda s, a: s.holds.delete(a.call, a.ref),
        answer=None,
        status=204,
        conditional=True,
        errors=(Forbidden, NotFound),
    ),
}


def _by_name(noun: str, body: type[Struct], model: Any, page: Any) -> dict[str, Route]:
    """Limits and alerts are kept in the same way."""
    plural, title = f"{noun}s", noun.title()
    path = f"/v1/{plural}/{{name}}"
    return {
        f"list{title}s": Route(
            method="GET",
            path=f"/v1/{plural}",
            summary=f"List {plural}",
            work=lambda s, a: page_by_name(getattr(s, plural).all(a.call), a.query),
            query=requests.NamedQuery,
            answer=page,
        ),
        f"put{title}": Route(
            method="PUT",
            path=path,
            summary=f"Create or replace the {noun} of this name",
            body=body,
            work=lambda s, a: getattr(s, plural).put(a.call, a.ref, a.body),
            answer=model,
            conditional=True,
            errors=(Forbidden, NotFound, Conflict),
        ),
        f"get{title}": Route(
            method="GET",
            path=path,
            summary=f"Read the {noun} of this name",
            work=lambda s, a: getattr(s, plural).get(a.call, a.ref),
            answer=model,
            errors=(NotFound,),
        ),
        f"delete{title}": Route(
            method="DELETE",
            path=path,
            summary=f"Delete the {noun} of this name",
            work=lambda s, a: getattr(s, plural).delete(a.call, a.ref),
            answer=None,
            status=204,
            conditional=True,
            errors=(Forbidden, NotFound, Conflict),
        ),
    }


GROUPS = {
    "Jobs": _JOBS,
    "History": _HISTORY,
    "Limits": _by_name("limit", requests.LimitRequest, models.Limit, Page[models.Limit]),
    "Holds": _HOLDS,
    "Alerts": _by_name("alert", requests.AlertRequest, models.Alert, Page[models.Alert]),
}
ROUTES = {name: route for group in GROUPS.values() for name, route in group.items()}
