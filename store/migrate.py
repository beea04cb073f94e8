"""Brings the schema up to date from the numbered SQL files in `migrations/`."""

import asyncio
from importlib.resources import files

import asyncpg

from ..domain.problems import Conflict, Forbidden, Invalid, Unavailable
from .connecting import Misconfigured
from .database import Busy, Database
from .session import Session
from .statements import statements_of
from .upkeep.partitions import create_partitions

SQL = statements_of(__file__)

# The migrations that older nodes cannot work under. Each must also shut out one that was frozen.
# Any other is applied while they run.
NEED_A_STOP = (4,)
# A node renews its lease within about three seconds of Postgres coming back.
LOOKS, LOOK_GAP = 12, 0.5

_TIMEOUT = 3600.0
# Postgres would notice a dead client only when its statement ends, and keep the locks until then.
# On Windows it cannot check.
_SET_UP = """
SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = '10s';
SET LOCAL tcp_keepalives_idle = 5; SET LOCAL tcp_keepalives_interval = 1;
DO $$ BEGIN SET LOCAL client_connection_check_interval = 500;
EXCEPTION WHEN invalid_parameter_value THEN END $$
"""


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
        await session.execute(_SET_UP)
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
        if current and (stops := [number for number in missing if number in NEED_A_STOP]):
            await _shut_out_nodes(session, older_than=max(stops))
        for number in missing:
            await session.execute(known[number])
            await session.run(SQL["log_migration"], number=number)
        await session.execute("SET LOCAL lock_timeout = 0")
        await create_partitions(session)
    return missing


async def _shut_out_nodes(session: Session, older_than: int) -> None:
    """Raises `Unavailable` if such a node runs. Else none can join until the commit."""
    # A node that stops removes its row. One whose lease has lapsed may be dead, or may only have
    # lost Postgres, so it is watched over a connection that is known to work.
    for _ in range(LOOKS):
        if not await _check_nodes(session, older_than):
            break
        await asyncio.sleep(LOOK_GAP)
    await session.execute("LOCK TABLE nodes")
    await _check_nodes(session, older_than)


async def _check_nodes(session: Session, older_than: int) -> bool:
    """Raises if one holds a lease, and says whether any has held one."""
    nodes = await session.records(SQL["older_nodes"], version=older_than)
    if live := [node["id"] for node in nodes if node["is_live"]]:
        raise Unavailable(
            f"the schema cannot be migrated to version {older_than} while nodes of an older"
            f" release are running: stop {', '.join(live)}"
        )
    return bool(nodes)
