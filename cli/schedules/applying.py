"""Carries out a plan. If the server refuses the file, it is left as it was."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import msgspec
from msgspec import structs

from ...client.batching import in_batches
from ...client.blocking_client import Client
from ...client.errors import TickwheelError
from ...domain.jobs.validation import define
from ...domain.models import MASK, Job, Mistake
from ...domain.reading.fields import fields_of
from ...domain.requests import AlertRequest, JobRequest, LimitRequest
from ...domain.text.schedule_warnings import request_warnings
from ..connection import Exit, Failure, failure_of, unless_absent
from .diff import Change, FieldChange
from .entries import Entry
from .order import followed, with_predecessors
from .plan import Plan, Step, unread_fields
from .stored import Fields

# Half of what the server takes in one body: bytes, and jobs that are followed.
_BATCH_BYTES = 4 * 1024 * 1024
_BATCH_LINKS = 10_000
_FIELD_OF_JOB = re.compile(r"(?P<job>jobs\[(?P<number>[0-9]+)\])\.?(?P<field>.*)")


def carry_out(client: Client, plan: Plan, advance: Callable[[int], None]) -> None:
    # Putting a job that has a `delay` starts the delay again, so its secrets are sent alone.
    delayed = [s for s in plan.jobs if not s.change and s.before and s.before.schedule.delay]
    alone = {step.entry.name for step in delayed}
    first, *later = list(_batches([s for s in plan.jobs if s.entry.name not in alone])) or [[]]
    written = "Some of the file may have been applied"
    try:
        undo = ExitStack()
        try:
            _put_holds(client, plan, undo, advance)
            _put_rules(client, plan, undo, advance)
            _put_jobs(client, plan, first, advance)
        except _RefusedError:
            undo.close()
            written = "Nothing was applied"
            raise
        written = "Only part of the file was applied"
        for batch in later:
            _put_jobs(client, plan, batch, advance)
        for step in delayed:
            with _about(plan, [step.entry]):
                assert step.before
                _record(plan, step, client.update(step.before.job_id, **_secrets(step.request)))
            advance(1)
        for job in plan.cancels:
            with _about(plan, []):
                client.cancel(job.job_id)
            advance(1)
        for task in plan.lifts:
            with _about(plan, []), unless_absent():
                client.delete_hold(task)
            advance(1)
    except Failure as failure:
        message = f"{failure.message}\n{written}: apply it again once that is put right."
        raise Failure(message, Exit(failure.exit_code)) from None


class _RefusedError(Failure):
    """The server answered, so the request had no effect."""


def _put_holds(client: Client, plan: Plan, undo: ExitStack, advance: Callable[[int], None]) -> None:
    """They are put first and lifted last, so that nothing starts on a file that is half applied."""
    for task in plan.holds:
        with _about(plan, []):
            plan.warnings += client.put_hold(task).warnings
        undo.callback(client.delete_hold, task)
        advance(1)


def _put_rules(client: Client, plan: Plan, undo: ExitStack, advance: Callable[[int], None]) -> None:
    """Limits come before the jobs that name them."""
    rules: list[tuple[Any, Any, Any, Any, dict[str, Fields]]] = [
        (plan.alerts, AlertRequest, client.put_alert, client.delete_alert, plan.old_alerts),
        (plan.limits, LimitRequest, client.put_limit, client.delete_limit, plan.old_limits),
    ]
    for steps, kind, put, delete, present in rules:
        for step in steps:
            name = step.entry.name
            with _about(plan, [step.entry]):
                put(name, **structs.asdict(step.request))
            if name in present:
                old = {f.attribute: present[name][key] for key, f in fields_of(kind).items()}
                undo.callback(put, name, **old)
            else:
                undo.callback(delete, name)
            advance(1)


def _put_jobs(
    client: Client, plan: Plan, batch: list[Step[JobRequest]], advance: Callable[[int], None]
) -> None:
    if batch:
        with _about(plan, [step.entry for step in batch]):
            jobs = client.put_many([step.request for step in batch])
        for step, job in zip(batch, jobs, strict=True):
            _record(plan, step, job)
        advance(len(batch))


def _record(plan: Plan, step: Step[JobRequest], job: Job) -> None:
    if not step.change and step.before and job.version != step.before.version:
        changed = FieldChange(" or ".join(unread_fields(step.request)), MASK, MASK)
        step.change = Change("job", step.entry.name, "update", [changed])
    # A command's task has no worker until the file has been handed to one.
    if step.change and job.type not in plan.file.commands:
        told = request_warnings(step.request)
        news = [warning for warning in job.warnings if warning not in told]
        plan.warnings += [plan.file.source.at(*step.entry.explain(w)) for w in news]


def _secrets(request: JobRequest) -> dict[str, Any]:
    secret = {"signing_secret": request.signing_secret} if request.signing_secret else {}
    return {"headers": request.headers or {}, **secret}


def _batches(steps: list[Step[JobRequest]]) -> Iterator[list[Step[JobRequest]]]:
    """The server may refuse a task or a host, so the first batch has a job for each of them.

    The steps are in an order in which each comes after what it follows, and they stay so.
    """
    samples: dict[tuple[str, str | None], Step[JobRequest]] = {}
    for step in steps:
        job = define(JobRequest(type=step.request.type, target=step.request.target))
        if step.change:
            samples.setdefault((job.task, job.host), step)
    requests = {step.entry.name: step.request for step in steps}
    first = with_predecessors((step.entry.name for step in samples.values()), requests)
    return in_batches(
        sorted(steps, key=lambda step: step.entry.name not in first),
        (lambda step: len(msgspec.json.encode(step.request)), _BATCH_BYTES),
        (lambda step: len(followed(step.request)), _BATCH_LINKS),
    )


@contextmanager
def _about(plan: Plan, entries: list[Entry[Any]]) -> Iterator[None]:
    """Gives the server's refusal the line of the entry that it is about."""
    try:
        yield
    except TickwheelError as error:
        detail = "\n".join(_located(plan, entries, mistake, error) for mistake in error.errors)
        refused = error.status is not None and error.status < 500
        kind = _RefusedError if refused else Failure
        raise kind(detail, Exit(failure_of(error).exit_code)) from None


def _located(plan: Plan, entries: list[Entry[Any]], mistake: Mistake, error: TickwheelError) -> str:
    if path := _FIELD_OF_JOB.fullmatch(mistake.field or ""):
        detail = mistake.detail.removeprefix(f"`{path['job']}`: ")
        return plan.file.source.at(*entries[int(path["number"])].explain(detail, path["field"]))
    if len(entries) == 1 and error.status == 422:
        return plan.file.source.at(*entries[0].explain(mistake.detail, mistake.field))
    return mistake.detail
