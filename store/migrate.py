"""Brings the schema up to date from the numbered SQL files in `migrations/`."""

from importlib.resources import files

import asyncpg

from ..domain.problems import Conflict, Forbidden
from .database import Database
from .upkeep.partitions import create_partitions

_TIMEOUT = 3600.0


def migrations() -> dict[int, str]:
    folder = files("tickwheel.store") / "migrations"
    found = {int(file.name.split("_")[0]): file.read_text("utf-8") for file in folder.iterdir()}
    return dict(sorted(found.items()))


async def migrate(db: Database) -> list[int]:
    """Applies what is missing, all or nothing, and gives the numbers. Nodes take turns."""
    try:
        return await _migrate(db)
    except asyncpg.InsufficientPrivilegeError as error:
        raise Forbidden(
            f"{error}: the user in TICKWHEEL_DATABASE_URL must own the schema `{db.namespace}`,"
            " or be allowed to create it"
        ) from None
    except (asyncpg.DuplicateTableError, asyncpg.DuplicateObjectError) as error:
        raise Conflict(
            f"{error} in the schema `{db.namespace}`: give TICKWHEEL_NAMESPACE a schema of its own"
        ) from None


async def _migrate(db: Database) -> list[int]:
    known = migrations()
    async with db.transaction(_TIMEOUT) as session:
        await session.execute(
            "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;"
            " SET LOCAL idle_in_transaction_session_timeout = '10s'"
        )
        await session.execute("SELECT pg_advisory_xact_lock(hashtext($1))", db.namespace)
        # Asking first spares a role that owns the schema the right to create one.
        if not await session.fetchval(
            "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", db.namespace
        ):
            await session.execute(f'CREATE SCHEMA "{db.namespace}"')
        await session.execute(
            "CREATE TABLE IF NOT EXISTS migrations"
            " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        current = await session.fetchval("SELECT coalesce(max(number), 0) FROM migrations")
        if current > max(known):
            raise Conflict(
                f"the schema `{db.namespace}` is at version {current}, and this Tickwheel knows"
                f" only up to {max(known)}: upgrade Tickwheel"
            )
        missing = [number for number in known if number > current]
        for number in missing:
            await session.execute(known[number])
            await session.execute("INSERT INTO migrations VALUES ($1)", number)
        await create_partitions(session)
    return missing
