"""Behind PgBouncer in transaction mode, with fewer server connections than the nodes open."""

import os
import shutil
import signal
from urllib.parse import urlsplit

import pytest

from tests.support.aging import add_history, days_ago, is_dropped
from tests.support.installation import Installation, eventually
from tests.support.processes import Command
from tickwheel.cli.embedded import free_port
from tickwheel.domain.problems import Invalid
from tickwheel.store.database import Database
from tickwheel.store.migrate import migrate
from tickwheel.store.upkeep.vacuum import vacuum_fires


@pytest.fixture
def pooled_url(postgres_url, tmp_path):
    server, port = urlsplit(postgres_url), free_port()
    config = tmp_path / "pgbouncer.ini"
    config.write_text(
        f"""[databases]
postgres = host=127.0.0.1 port={server.port} user={server.username} password={server.password}
strict = host=127.0.0.1 port={server.port} user={server.username} password={server.password} \
dbname=postgres connect_query='SET default_transaction_isolation = serializable'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
"""
    )
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    unprivileged = ["--user", "nobody"] if os.geteuid() == 0 else []
    pooler = Command([program, *unprivileged, config], tmp_path / "log")
    try:
        pooler.wait_until(lambda: "process up" in pooler.output)
        yield f"postgresql://{server.username}@127.0.0.1:{port}/postgres"
    finally:
        pooler.stop(signal.SIGKILL)


@pytest.fixture
async def pair(postgres_url, nats_url, pooled_url):
    """Two installations whose nodes share the pooler's connections."""
    async with Installation(postgres_url, nats_url) as a, Installation(postgres_url, nats_url) as b:
        for tw in (a, b):
            await add_history(tw, days_ago(20))
            await tw.start_node(database_url=pooled_url)
        yield a, b


async def test_jobs_run_and_installations_keep_apart(pair, pooled_url):
    for tw in pair:
        receiver = await tw.receiver()
        receiver.respond = lambda request: (
            500 if request.headers["Tickwheel-Attempt"] == "1" else 200
        )
        await tw.put("/v1/limits/few", {"concurrency": 5})
        job = {"target": receiver.url, "backoff": {"initial": "10ms"}, "limitName": "few"}
        jobs = await tw.create_many([job] * 20 + [job | {"schedule": {"every": "1s", "count": 2}}])
        named = await tw.put("/v1/jobs/later", job | {"schedule": {"delay": "1h"}})
        await tw.delete("/v1/jobs/later")
        await tw.until(named, status="CANCELLED")
        for each in jobs:
            await tw.until(each, status="SUCCEEDED")
        assert len(receiver.requests) == 2 * 22

    for tw in pair:
        assert len(await tw.all("/v1/jobs")) == 22
        await eventually(lambda tw=tw: is_dropped(tw, days_ago(20)))
        await vacuum_fires(tw.settings(database_url=pooled_url))
        assert await tw.sql(
            "SELECT FROM pg_stat_user_tables WHERE relid = 'fires'::regclass AND vacuum_count > 0"
        )


async def test_the_isolation_level_is_our_own(idle, pooled_url):
    url = pooled_url.removesuffix("postgres") + "strict"
    async with Database(idle.settings(database_url=url)) as db, db.session() as session:
        assert await session.fetchval("SHOW transaction_isolation") == "read committed"


@pytest.mark.parametrize("ending", ["_missing", "?work_mem=7MB"])
async def test_what_the_pooler_refuses_is_no_outage(idle, pooled_url, ending):
    async with Database(idle.settings(database_url=pooled_url + ending)) as db:
        with pytest.raises(Invalid, match="TICKWHEEL_DATABASE_URL"):
            await migrate(db)
