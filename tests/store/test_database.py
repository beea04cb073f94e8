import asyncio
import time

import asyncpg
import pytest

from tickwheel.store.database import Database
from tickwheel.store.upkeep.vacuum import vacuum_fires


@pytest.fixture
async def strict_url(idle):
    """Stands in for a role's defaults, which these outrank."""
    options = "-c default_transaction_isolation=serializable".replace(" ", "%20")
    return f"{idle.postgres_url}?options={options}"


async def test_the_isolation_level_is_our_own(idle, strict_url):
    async with Database(idle.settings(database_url=strict_url)) as db:
        for use in (db.session, db.transaction):
            async with use() as session:
                assert await session.fetchval("SHOW transaction_isolation") == "read committed"


async def test_the_vacuum_has_its_own_timeout(idle):
    slow = "vacuum_cost_delay=100&vacuum_cost_limit=1&statement_timeout=150"
    await idle.sql("CREATE TABLE wide AS SELECT generate_series(1, 1000) AS n")
    await idle.sql("ALTER TABLE fires RENAME TO real_fires")
    await idle.sql("ALTER TABLE wide RENAME TO fires")
    await vacuum_fires(idle.settings(database_url=f"{idle.postgres_url}?{slow}"))
    connection = await asyncpg.connect(f"{idle.postgres_url}?{slow}")
    with pytest.raises(asyncpg.QueryCanceledError):
        await connection.execute(f"VACUUM (DISABLE_PAGE_SKIPPING) {idle.namespace}.fires")
    await connection.close()


async def test_work_that_ends_as_a_frozen_loop_thaws_stands(idle):
    async with Database(idle.settings(), connections=1) as db:
        told = []
        async with db.session():
            pass
        db.listeners.append(told.append)
        async with db.session(timeout=0.1) as session:
            time.sleep(0.15)  # noqa: ASYNC251
            await asyncio.sleep(0)  # the watchdog is now next in line
        assert told == [session]
        async with db.session() as session:
            assert await session.fetchval("SELECT 1") == 1
