"""Vacuums `fires`, where every fire leaves dead rows and index entries that claims must step over.

Autovacuum looks once a minute by default, and only a superuser can change that.
"""

import asyncpg

from ...config.settings import Settings
from ...domain.problems import Unavailable
from ..connecting import connect_options
from ..session import Session
from ..statements import statements_of

SQL = statements_of(__file__)

DEAD_ROWS = 20_000
# A vacuum reads each index whole, so a larger table waits for more dead rows.
DEAD_SHARE = 0.02

_TIMEOUT = 600


async def needs_vacuum(session: Session) -> bool:
    (rows,) = await session.records(SQL["count_rows"])
    return bool(rows["dead"] > DEAD_ROWS + DEAD_SHARE * rows["live"])


async def vacuum_fires(settings: Settings) -> None:
    """On a connection of its own: the pool's have a short timeout, and may be in a transaction."""
    statement = f'VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON, PARALLEL 0) "{settings.namespace}".fires'
    assert settings.database_url
    options = connect_options(settings.database_url)
    options["timeout"] = options["timeout"] or _TIMEOUT
    try:
        connection = await asyncpg.connect(
            **options, statement_cache_size=0, command_timeout=_TIMEOUT
        )
        try:
            async with connection.transaction():
                timeout = SQL["set_timeout"]
                values = {"timeout": f"{_TIMEOUT}s", "pid": connection.get_server_pid()}
                await connection.execute(timeout.text, *timeout.arguments(values))
            await connection.execute(statement)
        finally:
            connection.terminate()
    except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise Unavailable(f"cannot vacuum: {str(error) or 'no answer in time'}") from error
