import os
import shutil
import signal
import socket
import subprocess

import asyncpg
import psutil
import pytest

from tickwheel.cli.embedded import PostgresServer, ServerProblem
from tickwheel.cli.embedded.binaries import find_postgres


async def ask(url, query):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    home.chmod(0o700)
    server = PostgresServer(home / "it's a 'naïve' place", settings={"cluster_name": "o'clock"})
    yield server
    server.stop()
    shutil.rmtree(home)


@pytest.fixture
def server(shared_server):
    shared_server.start()
    return shared_server


async def test_it_is_private_and_durable(server):
    assert await ask(server.url, "SHOW fsync") == "on"
    assert await ask(server.url, "SHOW listen_addresses") == "127.0.0.1"
    assert await ask(server.url, "SHOW server_encoding") == "UTF8"
    assert await ask(server.url, "SHOW cluster_name") == "o'clock"
    assert server.password not in " ".join(psutil.Process(server.pid).cmdline())
    assert server.directory.parent.stat().st_mode & 0o777 == 0o700
    with pytest.raises(asyncpg.InvalidPasswordError):
        await ask(server.url.replace(server.password, "guess"), "SELECT 1")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
async def test_it_restarts_with_its_address_and_data(server, fault):
    url = server.url
    await ask(url, f"CREATE TABLE {fault.name} AS SELECT 7 AS kept")
    os.kill(server.pid, fault)
    server.start()
    assert await ask(url, f"SELECT kept FROM {fault.name}") == 7


def test_a_strangers_id_in_the_lock_file_does_not_block_a_start(server):
    server.stop()
    owner = server.data.stat()
    with subprocess.Popen(["sleep", "60"], user=owner.st_uid) as stranger:
        try:
            lock = server.data / "postmaster.pid"
            lock.write_text(f"{stranger.pid}\n")
            os.chown(lock, owner.st_uid, owner.st_gid)
            server.start()
            assert lock.read_text().startswith(f"{server.pid}\n")
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_a_base_backup_starts_as_a_standby(server, tmp_path):
    standby = PostgresServer(tmp_path)
    shutil.copy(server.directory / "password", tmp_path)
    backup = [find_postgres() / "pg_basebackup", "-R", "-N", "-c", "fast", "-D", standby.data]
    login = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "tickwheel"}
    subprocess.run(backup, env=login | {"PGPASSWORD": server.password}, check=True)
    with standby:
        query = [find_postgres() / "psql", "-XAtc", "SELECT pg_is_in_recovery()", standby.url]
        assert subprocess.check_output(query) == b"t\n"
    shutil.rmtree(standby.data)


def test_a_busy_port_is_explained(server):
    server.stop()
    with (
        socket.create_server(("127.0.0.1", server.port)),
        pytest.raises(ServerProblem, match="already in use"),
    ):
        server.start()
