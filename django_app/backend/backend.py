"""What Django calls: checking and enqueuing a Task, and reading its result."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from ...client.arguments import job_body
from ...client.errors import TickwheelError
from ...domain.ids import as_uuid
from ...domain.jobs.checks import MAX_LABEL_VALUE, check_task
from ...domain.jobs.payloads import encode_json
from ...domain.jobs.validation import define
from ...domain.problems import Problem
from ...domain.reading.decoding import decode
from ...domain.requests import JobRequest
from ...worker.context import Context
from ...worker.steering import InvalidPayload
from ..clients import client
from ..conf import unknown_key
from ..discovery import import_tasks
from .api import BaseTaskBackend, InvalidTask, TaskResultDoesNotExist, signals, task_backends
from .calls import AnyTask, TaskCall, as_json, declared
from .results import Result, result_of_job
from .running import run

_JOB_OPTIONS = (
    "max_retries",
    "backoff",
    "timeout",
    "deadline",
    "limit_name",
    "limit_key",
    "labels",
)
_OPTIONS = ("prefix", *_JOB_OPTIONS)


class TickwheelBackend(BaseTaskBackend):
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def validate_task(self, task: AnyTask) -> None:
        if isinstance(task.run_after, timedelta):
            # Django documents this form, and its own check fails on it. The copy is checked.
            replace(task, run_after=None)
            return
        super().validate_task(task)
        try:
            check_task(self._type_of(task.queue_name), "queue_name")
        except Problem as problem:
            raise InvalidTask(problem.detail) from None
        if (known := declared.get(task.module_path)) is None or known.func is not task.func:
            declared[task.module_path] = task  # as it was declared, and not as `using` changed it

    def enqueue(self, task: AnyTask, args: Any, kwargs: Any) -> Result:
        self.validate_task(task)
        now = datetime.now(UTC)
        run_after = _as_moment(task.run_after, now)
        call = TaskCall(
            task=task.module_path,
            args=json.loads(bytes(as_json(args))),
            kwargs=json.loads(bytes(as_json(kwargs))),
            backend=self.alias,
            priority=int(task.priority),
            run_after=run_after,
            enqueued_at=now,
        )
        options = self._job_options(task.module_path)
        if isinstance(task.run_after, timedelta):
            options["delay"] = task.run_after if task.run_after > timedelta(0) else None
        elif run_after and run_after > now:  # a time in the past would count against `deadline`
            options["run_at"] = run_after
        job = client.create(
            self._type_of(task.queue_name), payload=call, priority=call.priority, **options
        )
        result = result_of_job(task, call, job, [])
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Result:
        missing = TaskResultDoesNotExist(result_id)
        # Anything but an id would be taken for a job's name.
        if (job_id := as_uuid(str(result_id))) is None:
            raise missing
        try:
            job = client.get(job_id)
            call = msgspec.json.decode(encode_json(job.payload), type=TaskCall)
            if call.backend != self.alias or not job.type.startswith(self._type_of("")):
                raise missing
            runs = [job.last_run] if job.last_run else []
            if job.attempts > sum(each.started_at is not None for each in runs):
                runs = list(client.runs(job))[::-1] or runs
        except msgspec.DecodeError:
            raise missing from None
        except TickwheelError as error:
            raise missing if error.code == "not_found" else error from None
        if call.task not in declared:
            import_tasks()
        try:
            task = call.find(job.type.removeprefix(self._type_of("")))
        except LookupError as error:
            raise TaskResultDoesNotExist(f"{result_id}: {error}") from None
        return result_of_job(task, call, job, runs)

    def check(self, **kwargs: Any) -> Iterator[checks.CheckMessage]:
        where = f'TASKS["{self.alias}"]'
        if not apps.is_installed("tickwheel.django"):
            text = f'{where} needs "tickwheel.django" in INSTALLED_APPS'
            yield checks.Error(text, id="tickwheel.E002")
        try:
            options = self._job_options("check")
            for queue in sorted(self.queues) or ["default"]:
                body = job_body({"type": self._type_of(queue), **options})
                define(decode(encode_json(body), JobRequest))
        except ImproperlyConfigured as error:
            yield checks.Error(str(error), id="tickwheel.E003")
        except (Problem, TypeError) as error:
            yield checks.Error(f"{where} makes no valid job: {error}", id="tickwheel.E003")
        if not self.queues:
            yield checks.Warning(
                f"{where} allows any queue, but workers serve only those that Tasks declare",
                hint="List them in QUEUES.",
                id="tickwheel.W001",
            )

    def tickwheel_tasks(self) -> dict[str, Callable[[TaskCall, Context], object]]:
        """What a worker offers for this backend. Backends with one prefix share their queues."""
        used = {task.queue_name for task in declared.values() if task.backend == self.alias}
        return {self._type_of(queue): _run for queue in sorted(self.queues or {"default", *used})}

    def _type_of(self, queue: str) -> str:
        return f"{self.options.get('prefix', 'django')}.{queue}"

    def _job_options(self, path: str) -> dict[str, Any]:
        for key in self.options:
            if key not in _OPTIONS:
                where = f'TASKS["{self.alias}"]["OPTIONS"]'
                raise ImproperlyConfigured(f"{where} {unknown_key(key, _OPTIONS)}")
        options = {key: value for key, value in self.options.items() if key in _JOB_OPTIONS}
        labels = {**(options.get("labels") or {}), "task": path[-MAX_LABEL_VALUE:]}
        # A Task that was written for Django does not expect to be run again after it raised.
        return {"max_retries": 0, **options, "labels": labels}


def _run(call: TaskCall, ctx: Context) -> object:
    backend = task_backends[call.backend] if call.backend in task_backends.settings else None
    if not (isinstance(backend, TickwheelBackend) and ctx.task.startswith(backend._type_of(""))):
        raise InvalidPayload(f"TASKS has no backend {call.backend!r} that serves {ctx.task}")
    try:
        task = call.find(ctx.task.removeprefix(backend._type_of("")))
    except LookupError as error:
        raise InvalidPayload(str(error)) from None
    return run(type(backend), task, call, ctx)


def _as_moment(run_after: datetime | timedelta | None, now: datetime) -> datetime | None:
    if isinstance(run_after, timedelta):
        return now + run_after
    if run_after and timezone.is_naive(run_after):
        run_after = timezone.make_aware(run_after, timezone.get_default_timezone())
    return run_after and run_after.astimezone(UTC)
