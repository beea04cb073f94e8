"""Brings the schema up to date from the numbered SQL files in `migrations/`."""

from importlib.resources import files

import asyncpg

from ..domain.problems import Conflict, Forbidden, Invalid, Unavailable
from .connecting import Misconfigured
from .database import Busy, Database
from .statements import statements_of
from .upkeep.partitions import create_partitions

SQL = statements_of(__file__)

_TIMEOUT = 3600.0


def migrations() -> dict[int, str]:
    folder = files(__package__) / "migrations"
    found = {int(file.name.split("_")[0]): file.read_text("utf-8") for file in folder.iterdir()}
    return dict(sorted(found.items()))


async def migrate(db: Database) -> list[int]:
    """Applies what is missing, all or nothing, and gives the numbers. Nodes take turns."""
    try:
        return await _migrate(db)
    except Misconfigured as error:
        raise Invalid(error.detail) from None
    except Busy:
        raise Unavailable(
            "the schema cannot be migrated while a long transaction, such as a backup, is using"
            " its tables: try again when that has ended"
        ) from None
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
        await session.run(SQL["take_turn"], namespace=db.namespace)
        # Asking first spares a role that owns the schema the right to create one.
        if not await session.value(SQL["has_schema"], namespace=db.namespace):
            await session.execute(f'CREATE SCHEMA "{db.namespace}"')
        await session.run(SQL["create_log"])
        current = await session.value(SQL["current_version"])
        if current > max(known):
            raise Conflict(
                f"the schema `{db.namespace}` is at version {current}, and this Tickwheel knows"
                f" only up to {max(known)}: upgrade Tickwheel"
            )
        missing = [number for number in known if number > current]
        # Running nodes queue behind a migration's wait for a table, so that wait is kept short.
        await session.execute("SET LOCAL lock_timeout = 500")
        for number in missing:
            await session.execute(known[number])
            await session.run(SQL["log_migration"], number=number)
        await session.execute("SET LOCAL lock_timeout = 0")
        await create_partitions(session)
    return missing
