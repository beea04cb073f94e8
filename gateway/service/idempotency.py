"""Gives a request that repeats an idempotency key its first answer again, less erased jobs."""

import hashlib
from collections.abc import Awaitable, Callable, Collection, Container
from typing import Any, TypeVar

from msgspec import Raw, Struct, json

from ...domain.callers import Answer, Call
from ...domain.ids import creation_time
from ...domain.jobs.api_fields import job_arguments
from ...domain.jobs.refusals import key_reused
from ...domain.jobs.validation import define
from ...domain.models import Job
from ...domain.requests import JobRequest
from ...store.database import Database
from ...store.jobs.idempotency import Keyed, answers_from, lock_answers, store_answers, take_keys
from ...store.session import Session
from .pacing import paced

T = TypeVar("T")

# An erase rewrites about so much in a step. An answer counts as no less than a thousandth of it.
REWRITE_BYTES = 4 * 1024 * 1024

_encode = json.Encoder(order="deterministic").encode
_NO_CONTENT = job_arguments(define(JobRequest(type="erased")))


class _Stored(Struct, rename="camel"):
    """Enough of any stored answer to tell a job, a batch and the others apart."""

    job_id: str = ""
    type: str | None = None
    items: list[Raw] = []


def keyed(call: Call, *request: object) -> Keyed | None:
    """`request` is compared as parsed, so spelling, spacing and transport make no difference."""
    if call.idempotency_key is None:
        return None
    return Keyed(
        call.caller.tenant, call.idempotency_key, hashlib.sha256(_encode(request)).digest()
    )


def first_answer(request: Keyed, earlier: Keyed, kind: type[T]) -> Answer[T]:
    if earlier.fingerprint != request.fingerprint:
        raise key_reused(request.key)
    return Answer(json.decode(earlier.answer or b"", type=kind), replayed=True)


async def once(
    db: Database, request: Keyed | None, kind: type[T], work: Callable[[Session], Awaitable[T]]
) -> Answer[T]:
    """Does `work` in a transaction, unless it has been done under this key."""
    async with db.transaction(30) as session:
        if request and (earlier := (await take_keys(session, [request]))[0]):
            return first_answer(request, earlier, kind)
        value = await work(session)
        if request:
            await store_answers(session, request.tenant, {request.key: json.encode(value)})
    return Answer(value)


def erased_view(job_id: str, task: str, warning: str) -> Job:
    """What stands for an erased job in an answer. Every client can read it."""
    fields: dict[str, Any] = _NO_CONTENT | {"type": task}
    return Job(
        job_id=job_id,
        **fields,
        paused=False,
        status="CANCELLED",
        next_run_at=None,
        attempts=0,
        last_run=None,
        last_failure=None,
        waiting_for=None,
        version=1,
        created_at=creation_time(job_id),
        updated_at=creation_time(job_id),
        warnings=[warning],
    )


async def erase_from_answers(
    session: Session, tenant: str, job_ids: Collection[str], clean: set[str]
) -> bool:
    """Does a step's worth, adds those keys to `clean`, and says whether that was all."""
    sizes = await answers_from(session, tenant, set(map(creation_time, job_ids)))
    keys, room = [], REWRITE_BYTES
    for key, size in sizes.items():
        if key not in clean and room > 0:
            keys.append(key)
            room -= max(size, REWRITE_BYTES // 1000)
    if keys:
        erased, changed = set(job_ids), {}
        async for key, answer in paced((await lock_answers(session, tenant, keys)).items()):
            if (rest := _without(answer, erased)) != answer:
                changed[key] = rest
        await store_answers(session, tenant, changed)
        clean.update(keys)
    return clean >= sizes.keys()


def _without(answer: bytes, job_ids: Container[str]) -> bytes:
    """What is not erased stays as it is, whichever release wrote it."""
    stored = json.decode(answer, type=_Stored)
    if stored.items:
        return json.encode({"items": [Raw(_without(bytes(job), job_ids)) for job in stored.items]})
    if stored.type and stored.job_id in job_ids:
        warning = "the job has been erased since this request was first made"
        return json.encode(erased_view(stored.job_id, stored.type, warning))
    return answer
