"""The form for a job that exists. It saves only what was touched, and only on the version shown."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from ....domain.jobs.sets import SET_LABEL
from ....domain.jobs.validation import define
from ....domain.models import Event, Job
from ....domain.problems import Conflict, Invalid, NotFound, Problem, VersionMismatch, quoted
from ....domain.requests import JobRequest, PageQuery
from ...service.access import writer
from ...service.drafts import Edited
from ..receipts import Notice
from ..visit import Redirect, View, Visit, address
from .at_once import why_at_once
from .changes import Difference, Opened, merged, titles_of_changes
from .controls import SCHEDULE_NAMES, Texts, title
from .mistakes import warnings_of
from .page import form_page
from .preview import is_same_schedule
from .reading import Reading
from .texts import of_job, posted

_MOST_EVENTS = 100
_CHANGES = ("edited", "paused", "resumed")
_ENDINGS = {"SUCCEEDED": "has succeeded", "FAILED": "has failed", "CANCELLED": "was cancelled"}


class Meanwhile(NamedTuple):
    """What has happened to the job since its form was opened."""

    differences: list[Difference]
    latest: Event | None
    has_failed: bool


async def show(visit: Visit) -> View:
    writer(visit.call)
    # The events first: one that is read too early is told of needlessly, but none is missed.
    events = await _events(visit, 1)
    job = await visit.service.drafts.job(visit.call, visit.ref)
    if not job.can_change:
        return View("form/ended", {"job": job.view, "ended": _ending(job)}, Conflict.status)
    return await _page(visit, of_job(job.view), job, Opened.of(job.view, events))


async def save(visit: Visit) -> View | Redirect:
    writer(visit.call)
    try:
        return await _save(visit)
    except _Overtaken:  # the next reading of the job shows by what
        return await _save(visit, may_write=False)


class _Overtaken(Exception):
    """The job changed, ended or went between being read and being written."""


async def _save(visit: Visit, *, may_write: bool = True) -> View | Redirect:
    texts, button = posted(visit.fields), visit.fields["button"]
    try:
        events = await _events(visit, _MOST_EVENTS)
        job = await visit.service.drafts.job(visit.call, visit.ref)
    except NotFound:
        if not visit.fields["opened"]:
            raise
        gone = {"ended": "the job no longer exists"}
        return await form_page(visit, texts, status=NotFound.status, more=gone)
    opened = Opened.read(visit.fields["opened"])
    since = [e for e in events if e.event_id > opened.last_event and e.action in _CHANGES]
    if _was_saved(visit, texts, job, opened, since):
        fields = {field for e in since for field in (e.detail or "paused").split(", ")}
        return _saved(job.view, sorted(map(title, fields)))
    if not job.can_change:
        return await form_page(visit, texts, status=Conflict.status, more={"ended": _ending(job)})
    has_failed = job.stored.finished and not opened.finished
    if has_failed or job.stored.version != opened.version:
        texts, differences = merged(opened, texts, job.view, since)
        opened = Opened.of(job.view, events)
        request, reading = _request(texts, job, opened)
        problems = reading.mistakes
        problems += await visit.service.drafts.mistakes(visit.call, request, job.stored)
        conflict = Meanwhile(differences, next(iter(since), None), has_failed)
        return await _page(visit, texts, job, opened, problems, conflict=conflict)
    if button == "preview":
        return await _page(visit, texts, job, opened)

    request, reading = _request(texts, job, opened)
    problems, at_once = reading.mistakes, None
    if reading.is_complete:
        at_once = why_at_once(request, job, visit.now, by_enter=button == "enter")
    if not problems and (button == "run" or not at_once):
        try:
            if not may_write:
                raise Conflict("the job changed while it was being saved: try again")
            return await _write(visit, request, job)
        except Problem as problem:
            problems = problem.errors
    if all(problem.field for problem in problems):
        problems += await visit.service.drafts.mistakes(visit.call, request, job.stored)
    return await _page(visit, texts, job, opened, problems, at_once=at_once)


def _request(texts: Texts, job: Edited, opened: Opened) -> tuple[JobRequest, Reading]:
    touched = opened.touched(texts)
    reading = Reading(texts, job.stored.definition)
    request = reading.request(touched)
    # Given again, a delay would start again.
    if request.schedule and is_same_schedule(request.schedule, job):
        request, touched = replace(request, schedule=UNSET), touched - SCHEDULE_NAMES
    if job.stored.finished:
        for name in touched & {"name", "paused", *SCHEDULE_NAMES}:
            detail = "this cannot change in a job that has failed: put it back as it was"
            reading.mistakes.append(
                Invalid(detail, field="when" if name in SCHEDULE_NAMES else name)
            )
    return request, reading


async def _write(visit: Visit, request: JobRequest, job: Edited) -> Redirect:
    stored = job.stored
    changed = titles_of_changes(stored, request, define(request, stored.definition, patch=True))
    call = replace(visit.call, if_match=frozenset({stored.version}))
    try:
        saved = await visit.service.edits.update(call, stored.id, request)
    except Problem as problem:
        if isinstance(problem, VersionMismatch | NotFound) or problem.code == "job_finished":
            raise _Overtaken from None
        raise
    return _saved(saved, changed)


def _was_saved(visit: Visit, texts: Texts, job: Edited, opened: Opened, since: list[Event]) -> bool:
    """By the first of a double click: the one change since is this key's, and is what is asked."""
    stored = job.stored
    if stored.version != opened.version + 1 or {e.by for e in since} != {visit.call.caller.key_id}:
        return False
    touched = opened.touched(texts)
    reading = Reading(texts, stored.definition)
    request = reading.request(touched)
    if touched and not reading.mistakes:
        with suppress(Problem):
            wanted = define(request, stored.definition, patch=True)
            return not titles_of_changes(stored, request, wanted)
    return False


def _saved(job: Job, changed: list[str]) -> Redirect:
    facts = {"version": job.version, "changed": changed, **warnings_of(job)}
    return Redirect(address(f"jobs/{job.job_id}"), "edit", facts)


async def _events(visit: Visit, most: int) -> list[Event]:
    return (await visit.service.reads.events(visit.call, visit.ref, PageQuery(limit=most))).items


def _ending(job: Edited) -> str:
    return f"the job {_ENDINGS.get(job.stored.status, 'has finished')}, and can no longer be edited"


async def _page(
    visit: Visit,
    texts: Texts,
    job: Edited,
    opened: Opened,
    problems: list[Problem] | None = None,
    *,
    at_once: str | None = None,
    conflict: Meanwhile | None = None,
) -> View:
    return await form_page(
        visit,
        texts,
        job=job,
        problems=problems or (),
        at_once=at_once,
        status=Conflict.status if conflict else 200,
        notices=_notices(job),
        more={"opened": opened, "conflict": conflict},
    )


def _notices(job: Edited) -> list[Notice]:
    notices = [Notice("warn", warning) for warning in job.view.warnings]
    if (owner := job.view.labels.get(SET_LABEL)) is not None:
        text = (
            f"this job is managed as part of the set {quoted(owner)}, by a schedules file or a"
            " worker's code. The next `tickwheel apply` undoes what you save here,"
            " so change it there too."
        )
        notices.append(Notice("warn", text))
    if job.stored.finished:
        text = (
            "this job has failed. You can correct it, but for its name and schedule, and it runs"
            " again only when its dead letter is replayed."
        )
        link = ("Its dead letters", address("dead-letters", job=job.stored.id))
        notices.append(Notice("warn", text, link))
    return notices
