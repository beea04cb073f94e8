"""The recurring jobs that stand beside a worker's tasks."""

from collections.abc import Mapping
from typing import Any, cast

from msgspec import Raw, Struct, json

from ..client.applying import request_of
from ..client.arguments import JobFields
from ..domain.jobs.checks import MAX_NAME, check_name
from ..domain.jobs.payloads import encode_json
from ..domain.jobs.sets import SET_LABEL, define_member
from ..domain.problems import Invalid, Problem
from .functions import TaskFunction
from .offers import Offer
from .steering import InvalidPayload


def scheduled_jobs(worker: str | None, offers: Mapping[str, Offer]) -> list[JobFields]:
    """The job `<worker>.<task>`, in the set `<worker>`, for each task with a schedule.

    Raises `Invalid`, with a line for each mistake. Call it once imports are done.
    """
    scheduled = {task: offer for task, offer in offers.items() if offer.recurrence}
    if not scheduled:
        return []
    if worker is None:
        task = next(iter(scheduled))
        raise Invalid(f'the task `{task}` has a schedule, so write `Worker(name="...")`')
    worker = set_name(worker)
    jobs, mistakes = [], []
    for task, offer in scheduled.items():
        try:
            jobs.append(_job(worker, task, offer))
        except Problem as problem:
            mistakes += [f"the task `{task}`: {error.detail}" for error in problem.errors]
        except (InvalidPayload, TypeError, ValueError, RecursionError) as error:
            mistakes.append(f"the task `{task}`: {error}")
    if mistakes:
        raise Invalid("\n".join(mistakes))
    return jobs


def set_name(worker: object) -> str:
    if not isinstance(worker, str):
        raise Invalid("`Worker(name=)` must be a word, such as `shop`")
    return check_name(worker, "Worker(name=)")


def _job(worker: str, task: str, offer: Offer) -> JobFields:
    given: dict[str, Any] = {**offer.defaults, **offer.recurrence}
    if "cron" not in given and "every" not in given:
        raise Invalid(f"`{next(iter(offer.recurrence))}` needs a schedule: add `cron` or `every`")
    if len(name := f"{worker}.{task}") > MAX_NAME:
        raise Invalid(f"its job's name would be over {MAX_NAME} characters: shorten the worker's")
    labels = dict(given.get("labels", {}))
    if labels.setdefault(SET_LABEL, worker) != worker:
        raise Invalid(f"the label `{SET_LABEL}` comes from the worker's name: remove it")
    payload = Raw(_steady_json(given.get("payload")))
    own = {"name": name, "type": task, "labels": labels, "payload": payload}
    job = cast(JobFields, given | own)
    define_member(request_of(job), worker)
    try:
        TaskFunction(offer.function)._decoded(payload)
    except InvalidPayload:
        if "payload" not in given:
            raise Invalid("its function needs a payload: give the schedule `payload=`") from None
        raise
    return job


def _steady_json(payload: object) -> bytes:
    """A set has another order in each process, which would make each start a new definition."""
    written = json.Decoder(float_hook=Raw).decode(encode_json(payload))
    return encode_json(_with_sets_sorted(payload, written))


def _with_sets_sorted(value: Any, written: Any) -> object:
    """`written` is `value` as JSON has it, where a set can no longer be told from a list."""
    if isinstance(written, dict):
        parts = _parts_of(value)
        return {key: _with_sets_sorted(parts.get(key), item) for key, item in written.items()}
    if not isinstance(written, list):
        return written
    if isinstance(value, list | tuple | set | frozenset) and len(value) == len(written):
        written = list(map(_with_sets_sorted, value, written))
    return sorted(written, key=encode_json) if isinstance(value, set | frozenset) else written


def _parts_of(value: Any) -> dict[str, object]:
    """By their keys in JSON."""
    if isinstance(value, dict):
        return {str(getattr(key, "value", key)): part for key, part in value.items()}
    if isinstance(value, Struct):
        keys = dict(zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True))
    elif fields := getattr(type(value), "model_fields", None):
        keys = {name: field.serialization_alias or name for name, field in fields.items()}
    else:
        keys = {name: name for name in getattr(value, "__dataclass_fields__", ())}
    return {key: getattr(value, name, None) for name, key in keys.items()}
