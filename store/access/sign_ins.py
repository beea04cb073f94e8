"""Who is signed in to the dashboard. A token stands for an API key, and only its hash is stored."""

import secrets
from datetime import timedelta

from ...domain.callers import Caller
from ..database import Database
from .tenants import CALLERS, hash_of

LIFETIME = timedelta(days=7)
LINK_LIFETIME = timedelta(days=1)


async def add_sign_in(db: Database, key_id: str, *, link: bool = False) -> str:
    """A token for a cookie, or one for a link. Each new one clears away some that have expired."""
    token = secrets.token_urlsafe(24)
    async with db.session() as session:
        await session.execute(
            """WITH cleared AS (DELETE FROM sign_ins WHERE hash = ANY (ARRAY(
                SELECT hash FROM sign_ins WHERE expires_at < now()
                ORDER BY expires_at LIMIT 100 FOR UPDATE SKIP LOCKED)))
            INSERT INTO sign_ins (hash, key_id, is_link, expires_at)
            VALUES ($1, $2, $3, now() + $4)""",
            *(hash_of(token), key_id, link, LINK_LIFETIME if link else LIFETIME),
        )
    return token


async def take_link(db: Database, token: str) -> str | None:
    """The id of the key that the link stands for. A link works once."""
    async with db.session() as session:
        key_id: str | None = await session.fetchval(
            """DELETE FROM sign_ins WHERE hash = $1 AND is_link AND coalesce(expires_at > now())
            RETURNING (SELECT id FROM api_keys WHERE id = key_id AND revoked_at IS NULL)""",
            hash_of(token),
        )
    return key_id


async def signed_in(db: Database, token: str) -> Caller | None:
    async with db.session() as session:
        row = await session.fetchrow(
            f"""SELECT {CALLERS} AND k.id = (SELECT key_id FROM sign_ins
                WHERE hash = $1 AND NOT is_link AND coalesce(expires_at > now()))""",
            hash_of(token),
        )
    return Caller(**row) if row else None


async def remove_sign_in(db: Database, token: str) -> None:
    async with db.session() as session:
        await session.execute("DELETE FROM sign_ins WHERE hash = $1", hash_of(token))
