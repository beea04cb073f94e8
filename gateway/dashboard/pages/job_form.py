"""The form for a new job. It is turned into the API's own request, and checked as that is."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from ....domain.jobs.checks import METHODS
from ....domain.jobs.options import OPTIONS
from ....domain.models import WEBHOOK
from ....domain.problems import Invalid, Problem, quoted
from ....domain.reading.decoding import decode
from ....domain.requests import JobRequest, PreviewRequest
from ....domain.schedule import normalise
from ....domain.timing.zones import zone_names
from ...service.access import writer
from ..visit import Fields, Paths, Redirect, View, Visit, address

# The fields that each choice under "When" uses. The first must be filled in.
_SCHEDULES = {
    "delay": ("delay",),
    "runAt": ("runAt", "timezone"),
    "every": ("every", "timezone"),
    "cron": ("cron", "timezone"),
}
_WHOLE_NUMBER = re.compile("-?[0-9]{1,9}")


async def blank(visit: Visit) -> View:
    return await _form(visit)


async def preview(visit: Visit) -> View:
    return View("form/preview", await _preview(visit))


async def create(visit: Visit) -> View | Redirect:
    try:
        request = decode(msgspec.json.encode(_job(visit.fields)), JobRequest)
        job = (await visit.service.creation.create(visit.call, request)).value
    except Problem as problem:
        return await _form(visit, problem)
    return Redirect(address(f"jobs/{job.job_id}"), "create")


async def _form(visit: Visit, problem: Problem | None = None) -> View:
    writer(visit.call)
    tasks = (await visit.service.statistics.tasks(visit.call)).items
    values = {
        "errors": [error.detail for error in problem.errors] if problem else [],
        "tasks": [task.name for task in tasks if task.name != WEBHOOK],
        "methods": METHODS,
        "zones": zone_names(),
    }
    return View("form/job", values | await _preview(visit), problem.status if problem else 200)


async def _preview(visit: Visit) -> dict[str, Any]:
    try:
        request = decode(msgspec.json.encode({"schedule": _schedule(visit.fields)}), PreviewRequest)
        answer = await visit.service.reads.preview(visit.call, request)
    except Invalid as problem:
        return {"schedule_error": problem.detail}
    schedule = normalise(request.schedule)
    return {
        "schedule": schedule,
        "times": answer.next,
        "timezone": schedule.timezone or request.schedule.timezone,
        "schedule_warnings": answer.warnings,
    }


def _job(form: Fields) -> dict[str, object]:
    job: dict[str, object] = {
        **form.only("name"),
        "schedule": _schedule(form),
        "labels": _pairs(form, "labels"),
        "paused": bool(form["paused"]),
    }
    if form["kind"] == "task":
        job |= form.only("type")
    else:
        job |= {**form.only("target", "method"), "headers": _pairs(form, "headers")}
    for option in OPTIONS:
        if text := form[option.field]:
            is_number = option.type is int and _WHOLE_NUMBER.fullmatch(text)
            job[option.field] = int(text) if is_number else text
    if payload := form["payload"]:
        # Browsers send a text area's line ends as CRLF, whatever was typed.
        job["payload"] = _json(payload.replace("\r\n", "\n"))
    return job


def _schedule(form: Fields) -> dict[str, str]:
    names = _SCHEDULES.get(form["when"], ())
    if names and not form[names[0]]:
        raise Invalid(
            f"fill in `{names[0]}`, or choose another kind of schedule",
            field=f"schedule.{names[0]}",
        )
    return form.only(*names)


def _json(text: str) -> Raw:
    try:
        return msgspec.json.decode(text, type=Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"`payload` is not valid JSON ({error})", field="payload") from None


def _pairs(form: Fields, field: str) -> dict[str, str]:
    pairs = {}
    for number, line in enumerate(form[field].split("\n"), 1):
        if not line.strip():
            continue
        key, colon, value = map(str.strip, line.partition(":"))
        if not colon:
            raise Invalid(
                f"`{field}`: line {number} needs a colon, as in `key: value`", field=field
            )
        if key in pairs:
            raise Invalid(f"`{field}`: {quoted(key)} is given twice", field=field)
        pairs[key] = value
    return pairs


PAGES: Paths = {"new-job": blank, "new-job/preview": preview}
ACTIONS: Paths = {"new-job": create}
