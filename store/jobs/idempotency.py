"""Idempotency keys. One is taken in the transaction that does the work: both stay, or neither."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ..session import Session
from ..statements import column, columns, statements_of

SQL = statements_of(__file__)


class Keyed(NamedTuple):
    tenant: str
    key: str
    fingerprint: bytes
    answer: bytes | None = None
    created_at: datetime | None = None  # of the jobs in `answer`

    @property
    def identity(self) -> tuple[str, str]:
        return self.tenant, self.key


async def take_keys(session: Session, requests: Sequence[Keyed]) -> list[Keyed | None]:
    """None for each request that is the first with its key, and for the others that first one.

    It waits for a transaction that has taken the same key and not yet ended.
    """
    firsts: dict[tuple[str, str], Keyed] = {}
    for request in requests:
        firsts.setdefault(request.identity, request)
    in_order = [firsts[identity] for identity in sorted(firsts)]
    rows = await session.records(SQL["take_keys"], **columns(in_order, Keyed))
    taken = {(row["tenant"], row["key"]) for row in rows}
    stored = await find_keys(session, [first for first in in_order if first.identity not in taken])
    firsts |= {earlier.identity: earlier for earlier in stored}
    return [
        None
        if (first := firsts[request.identity]) is request and first.identity in taken
        else first
        for request in requests
    ]


async def find_keys(session: Session, requests: Sequence[Keyed]) -> list[Keyed]:
    """The earlier requests that had these requests' keys."""
    if not requests:
        return []
    wanted = {name: column(requests, name) for name in ("tenant", "key", "fingerprint")}
    return await session.rows(SQL["find_keys"], Keyed, **wanted)


async def store_answers(session: Session, tenant: str, answers: Mapping[str, bytes]) -> None:
    """By key. The keys must be locked, as one is that has just been taken."""
    await session.run(
        SQL["store_answers"], tenant=tenant, keys=list(answers), answers=list(answers.values())
    )


async def answers_from(
    session: Session, tenant: str, times: Collection[datetime]
) -> dict[str, int]:
    """The keys of the requests that created jobs at these times, with their answers' sizes."""
    rows = await session.records(SQL["answers_from"], tenant=tenant, times=list(times))
    return {row["key"]: row["size"] for row in rows}


async def lock_answers(session: Session, tenant: str, keys: Sequence[str]) -> dict[str, bytes]:
    rows = await session.records(SQL["lock_answers"], tenant=tenant, keys=keys)
    return {row["key"]: row["answer"] for row in rows}
