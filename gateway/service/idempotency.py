"""Gives a request that repeats an idempotency key its first answer again."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec import json

from ...domain.callers import Answer, Call
from ...domain.problems import Invalid, quoted
from ...store.database import Database
from ...store.jobs.idempotency import Keyed, store_answer, take_keys
from ...store.session import Session

T = TypeVar("T")

_encode = json.Encoder(order="deterministic").encode


def keyed(call: Call, *request: object) -> Keyed | None:
    """`request` is compared as parsed, so spelling, spacing and transport make no difference."""
    if call.idempotency_key is None:
        return None
    return Keyed(
        call.caller.tenant, call.idempotency_key, hashlib.sha256(_encode(request)).digest()
    )


def first_answer(request: Keyed, earlier: Keyed, kind: type[T]) -> Answer[T]:
    if earlier.fingerprint != request.fingerprint:
        raise Invalid(
            f"the idempotency key {quoted(request.key)} was used for another request:"
            " use a new key",
            code="idempotency_key_reused",
        )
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
            await store_answer(session, request._replace(answer=json.encode(value)))
    return Answer(value)
