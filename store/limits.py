"""Limits: their definitions, and how much of each is in use."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from ..domain.limits import LimitDefinition, LimitState
from .session import Session
from .statements import columns, statements_of

SQL = statements_of(__file__)


class LimitKey(NamedTuple):
    tenant: str
    name: str


async def put_limit(session: Session, key: LimitKey, limit: LimitDefinition) -> None:
    await session.run(SQL["put_limit"], **key._asdict(), **limit._asdict())
    session.news.limits.append((key.tenant, key.name))


async def delete_limit(session: Session, key: LimitKey) -> bool:
    if deleted := bool(await session.value(SQL["delete_limit"], **key._asdict())):
        session.news.limits.append((key.tenant, key.name))
    return deleted


async def read_limits(
    session: Session, tenant: str, name: str | None = None
) -> dict[str, LimitDefinition]:
    """That of this name, or else all of the tenant's, in the order of their names."""
    first, last = (name, name) if name else ("", "~")
    rows = await session.records(SQL["read_limits"], tenant=tenant, first=first, last=last)
    return {found: LimitDefinition(*values) for found, *values in rows}


async def existing_limits(session: Session, tenant: str, names: Collection[str]) -> set[str]:
    return set(await session.column(SQL["existing_limits"], tenant=tenant, names=list(names)))


async def limit_states(
    session: Session, keys: Collection[LimitKey]
) -> tuple[datetime, dict[LimitKey, LimitState]]:
    """The time, and the state of those limits that exist."""
    rows = await session.records(SQL["limit_states"], **columns(keys, LimitKey))
    return rows[0]["now"], {
        LimitKey(row["tenant"], row["name"]): LimitState(
            concurrency=row["concurrency"],
            rate=row["rate"],
            per=row["per"],
            starts=list(zip(row["start_times"], row["start_counts"], strict=True)),
            running=row["running"],
            claimed=row["leased"] - row["running"],
        )
        for row in rows
        if row["name"] is not None
    }


async def lock_free_limits(session: Session, keys: Collection[LimitKey]) -> set[LimitKey]:
    return set(await session.rows(SQL["lock_free_limits"], LimitKey, **columns(keys, LimitKey)))


async def log_starts(session: Session, key: LimitKey, starts: list[tuple[datetime, int]]) -> None:
    times, counts = [at for at, _ in starts], [count for _, count in starts]
    await session.run(SQL["log_starts"], **key._asdict(), times=times, counts=counts)
