"""Idempotency keys. One is taken in the transaction that does the work: both stay, or neither."""

from collections.abc import Sequence
from typing import NamedTuple

from ..database import Session, columns


class Keyed(NamedTuple):
    tenant: str
    key: str
    fingerprint: bytes
    answer: bytes | None = None


async def take_keys(session: Session, requests: Sequence[Keyed]) -> list[Keyed | None]:
    """None for each request that is the first with its key, and for the others that first one.

    It waits for a transaction that has taken the same key and not yet ended.
    """
    firsts: dict[tuple[str, str], Keyed] = {}
    for request in requests:
        firsts.setdefault(request[:2], request)
    rows = await session.fetch(
        """INSERT INTO idempotency_keys
        SELECT *, now() + interval '24 hours'
        FROM unnest($1::text[], $2::text[], $3::bytea[], $4::bytea[])
        ON CONFLICT (tenant, key) DO UPDATE SET fingerprint = excluded.fingerprint,
            answer = excluded.answer, expires_at = excluded.expires_at
        WHERE idempotency_keys.expires_at <= now()
        RETURNING tenant, key""",
        *columns([firsts[key] for key in sorted(firsts)], 4),
    )
    taken = {(tenant, key) for tenant, key in rows}
    earlier = firsts | await find_keys(session, [key for key in firsts if key not in taken])
    return [
        None if request[:2] in taken and firsts[request[:2]] is request else earlier[request[:2]]
        for request in requests
    ]


async def find_keys(
    session: Session, keys: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], Keyed]:
    if not keys:
        return {}
    rows = await session.fetch(
        """SELECT k.*, i.* FROM unnest($1::text[], $2::text[]) AS k (tenant, key), LATERAL (
            SELECT fingerprint, answer FROM idempotency_keys
            WHERE tenant = k.tenant AND key = k.key AND coalesce(expires_at > now()) LIMIT 1) i""",
        *columns(keys, 2),
    )
    return {(row[0], row[1]): Keyed(*row) for row in rows}


async def store_answer(session: Session, request: Keyed) -> None:
    await session.execute(
        "UPDATE idempotency_keys SET answer = $3 WHERE tenant = $1 AND key = $2",
        *(request.tenant, request.key, request.answer),
    )
