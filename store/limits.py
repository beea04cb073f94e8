"""The definitions of limits. `fires/allowance.py` has their use."""

from collections.abc import Collection
from typing import NamedTuple

from ..domain.limits import LimitDefinition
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


async def existing_limits(session: Session, keys: Collection[LimitKey]) -> set[LimitKey]:
    return set(await session.rows(SQL["existing_limits"], LimitKey, **columns(keys, LimitKey)))
