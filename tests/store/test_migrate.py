import asyncio
import secrets
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest

from tests.support.installation import eventually
from tickwheel.domain.problems import Conflict, Forbidden, Unavailable
from tickwheel.store import migrate as migrate_module
from tickwheel.store.database import Database
from tickwheel.store.migrate import migrate, migrations

KNOWN = migrations()
NEXT = max(KNOWN) + 1


@pytest.fixture
async def plain_role(idle):
    """The URL of a role with no rights, named like the namespace."""
    role, password, server = idle.namespace, secrets.token_hex(8), urlsplit(idle.postgres_url)
    await idle.sql(f"DROP SCHEMA {role} CASCADE")
    await idle.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    yield f"postgresql://{role}:{password}@127.0.0.1:{server.port}{server.path}"
    await idle.sql(f"CREATE SCHEMA IF NOT EXISTS {role}")


async def test_of_nodes_that_start_together_one_migrates(idle):
    await idle.sql(f"DROP SCHEMA {idle.namespace} CASCADE")
    async with AsyncExitStack() as stack:
        pools = [await stack.enter_async_context(Database(idle.settings())) for _ in range(5)]
        applied = await asyncio.gather(*map(migrate, pools))
    assert sorted(applied) == [[]] * 4 + [list(KNOWN)]


async def test_a_newer_schema_is_refused(idle):
    await idle.sql("INSERT INTO migrations VALUES ($1)", NEXT)
    with pytest.raises(Conflict, match=f"at version {NEXT}.*upgrade Tickwheel"):
        await idle.start_node()
    idle.nodes.clear()


async def test_migrations_are_applied_all_or_not_at_all(idle, monkeypatch):
    later = {NEXT: "CREATE TABLE extra (n integer)", NEXT + 1: "INSERT INTO extra VALUES (1 / 0)"}
    monkeypatch.setattr(migrate_module, "migrations", lambda: KNOWN | later)
    with pytest.raises(asyncpg.DivisionByZeroError):
        await migrate(idle.db)
    later[NEXT + 1] = "INSERT INTO extra VALUES (1)"
    assert await migrate(idle.db) == [NEXT, NEXT + 1]
    assert len(await idle.sql("TABLE extra")) == 1


async def test_owning_the_schema_is_all_that_a_role_needs(idle, plain_role):
    await idle.sql(f"CREATE SCHEMA {idle.namespace} AUTHORIZATION {idle.namespace}")
    async with Database(idle.settings(database_url=plain_role)) as db:
        assert await migrate(db) == list(KNOWN)


async def test_a_role_without_rights_is_told_what_it_lacks(idle, plain_role):
    async with Database(idle.settings(database_url=plain_role)) as db:
        with pytest.raises(Forbidden, match=f"must own the schema `{idle.namespace}`"):
            await migrate(db)


async def test_a_schema_with_other_tables_in_the_way_is_left_alone(idle):
    await idle.sql(f"DROP SCHEMA {idle.namespace} CASCADE")
    await idle.sql(f"CREATE SCHEMA {idle.namespace} CREATE TABLE jobs (title text)")
    with pytest.raises(Conflict, match=r'"jobs" already exists.*TICKWHEEL_NAMESPACE'):
        await migrate(idle.db)
    tables = await idle.sql("SELECT tablename FROM pg_tables WHERE schemaname = $1", idle.namespace)
    assert [name for (name,) in tables] == ["jobs"]


async def test_a_migration_does_not_hold_up_others_behind_a_backup(idle, monkeypatch):
    later = {NEXT: "ALTER TABLE fires ADD extra integer"}
    monkeypatch.setattr(migrate_module, "migrations", lambda: KNOWN | later)
    backup = await asyncpg.connect(idle.postgres_url)
    await backup.execute(f"BEGIN; SELECT FROM {idle.namespace}.fires")
    with pytest.raises(Unavailable, match="such as a backup"):
        await migrate(idle.db)
    await backup.close()
    assert await migrate(idle.db) == [NEXT]


OLD_NODE = """INSERT INTO nodes (id, roles, first_bucket, last_bucket, lease_until)
VALUES ('old', '{}', 0, 255, now() + $1::text::interval)
ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until"""


@pytest.fixture
async def first_schema(idle, monkeypatch):
    await idle.sql(f"DROP SCHEMA {idle.namespace} CASCADE")
    with monkeypatch.context() as patch:
        patch.setattr(migrate_module, "migrations", lambda: {1: KNOWN[1]})
        await migrate(idle.db)


async def test_a_heartbeat_that_is_not_yet_committed_is_not_missed(idle, first_schema):
    node = await asyncpg.connect(idle.postgres_url, server_settings={"search_path": idle.namespace})
    async with node.transaction():
        await node.execute(OLD_NODE, "1h")
        migrating = asyncio.create_task(migrate(idle.db))
        waits = "SELECT pg_blocking_pids(pid) FROM pg_locks WHERE relation = 'nodes'::regclass"

        async def is_waiting():
            return migrating.done() or any(pids for (pids,) in await node.fetch(waits))

        await eventually(is_waiting)
    await node.close()

    with pytest.raises(Unavailable, match=r"stop old|such as a backup"):
        await migrating
    assert len(await idle.sql("TABLE migrations")) == 1


async def test_a_node_whose_lease_lapsed_in_an_outage_has_time_to_come_back(idle, first_schema):
    await idle.sql(OLD_NODE, "-1h")
    migrating = asyncio.create_task(migrate(idle.db))
    looked = "SELECT FROM pg_locks WHERE relation = 'nodes'::regclass"
    await eventually(lambda: idle.sql(looked))

    await idle.sql(OLD_NODE, "1h")

    with pytest.raises(Unavailable, match="older release are running: stop old"):
        await migrating


async def test_a_node_that_died_is_not_waited_for_long(idle, first_schema, monkeypatch):
    monkeypatch.setattr(migrate_module, "LOOK_GAP", 0.01)
    await idle.sql(OLD_NODE, "-1s")
    assert await migrate(idle.db) == list(KNOWN)[1:]


async def test_a_later_migration_stops_nodes_only_if_it_says_so(tw, monkeypatch):
    later = {NEXT: "CREATE TABLE extra (n integer)"}
    monkeypatch.setattr(migrate_module, "migrations", lambda: KNOWN | later)
    assert await migrate(tw.db) == [NEXT]

    later[NEXT + 1] = "DROP TABLE extra"
    monkeypatch.setattr(migrate_module, "NEED_A_STOP", (4, NEXT + 1))
    with pytest.raises(Unavailable, match=f"stop {tw.nodes[0].subject.id}"):
        await migrate(tw.db)
    await tw.stop_nodes()
    assert await migrate(tw.db) == [NEXT + 1]


def test_migrations_are_numbered_without_a_gap_or_a_repeat():
    """Of two files with one number, only one would be applied."""
    folder = Path(migrate_module.__file__).with_name("migrations")
    assert list(KNOWN) == list(range(1, len(list(folder.iterdir())) + 1))
