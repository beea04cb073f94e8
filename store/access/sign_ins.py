"""Who is signed in to the dashboard. A token stands for an API key, and only its hash is stored."""

import secrets
from datetime import timedelta

from ...domain.callers import Caller
from ..database import Database
from ..statements import statements_of
from .tenants import hash_of

SQL = statements_of(__file__)

LIFETIME = timedelta(days=7)
LINK_LIFETIME = timedelta(days=1)


async def add_sign_in(db: Database, key_id: str, *, link: bool = False) -> str:
    """A token for a cookie, or one for a link."""
    token = secrets.token_urlsafe(24)
    async with db.session() as session:
        await session.run(
            SQL["add_sign_in"],
            hash=hash_of(token),
            key_id=key_id,
            is_link=link,
            lifetime=LINK_LIFETIME if link else LIFETIME,
        )
    return token


async def take_link(db: Database, token: str) -> str | None:
    """The id of the key that the link stands for. A link works once."""
    async with db.session() as session:
        key_id: str | None = await session.value(SQL["take_link"], hash=hash_of(token))
    return key_id


async def signed_in(db: Database, token: str) -> Caller | None:
    async with db.session() as session:
        rows = await session.records(SQL["signed_in"], hash=hash_of(token))
    return Caller(**rows[0]) if rows else None


async def remove_sign_in(db: Database, token: str) -> None:
    async with db.session() as session:
        await session.run(SQL["remove_sign_in"], hash=hash_of(token))
