"""A Postgres primary and its synchronous standby."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import asyncpg
import psutil

from loadtest.children import RunFailed
from loadtest.faults.waiting import in_thread, until
from tickwheel.cli.embedded import PostgresServer
from tickwheel.cli.embedded.binaries import find_postgres

_SETTINGS = {
    "synchronous_standby_names": "*",
    "wal_keep_size": "512MB",
    "wal_retrieve_retry_interval": "100ms",
    "max_connections": "300",
    # Recovery after a crash syncs the file system once, rather than each file.
    "recovery_init_sync_method": "syncfs",
    "checkpoint_timeout": "30s",
}


class PostgresPair:
    def __init__(self, directory: Path) -> None:
        self.primary = PostgresServer(directory / "postgres-a", settings=_SETTINGS)
        self._standby = PostgresServer(directory / "postgres-b", settings=_SETTINGS)
        (self._standby.directory / "password").write_text(self.primary.password)

    async def __aenter__(self) -> Self:
        try:
            await in_thread(self.primary.start)
            await self.add_standby()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self.primary.stop)
        await in_thread(self._standby.stop)

    async def stop(self) -> None:
        await in_thread(self.primary.stop)

    async def crash(self) -> None:
        """Kills the primary with all its backends."""
        server = psutil.Process(self.primary.pid)
        server.suspend()  # so that it starts no more of them
        for process in (*server.children(), server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await self.stop()

    async def start(self) -> None:
        await in_thread(self.primary.start)
        await self._in_step()

    async def promote(self) -> None:
        """Until `add_standby` has returned, the new primary commits alone."""
        await _ask(self._standby, "ALTER SYSTEM SET synchronous_standby_names = ''")
        await _ask(self._standby, "SELECT pg_reload_conf()")
        await _ask(self._standby, "SELECT pg_promote()")
        self.primary, self._standby = self._standby, self.primary

    async def add_standby(self) -> None:
        await in_thread(self._copy_primary)
        await in_thread(self._standby.start)
        await _ask(self.primary, "ALTER SYSTEM RESET synchronous_standby_names")
        await _ask(self.primary, "SELECT pg_reload_conf()")
        await self._in_step()

    def _copy_primary(self) -> None:
        data = self._standby.data
        shutil.rmtree(data, ignore_errors=True)
        program = find_postgres(self.primary.data) / "pg_basebackup"
        options = ["--checkpoint=fast", "--write-recovery-conf", "--no-sync", "--no-manifest"]
        copy = subprocess.run(
            [program, f"--dbname={self.primary.url}", f"--pgdata={data}", *options],
            env={k: v for k, v in os.environ.items() if not k.startswith("PG")},
            capture_output=True,
            text=True,
        )
        if copy.returncode:
            raise RunFailed(f"cannot make a standby: {copy.stderr.strip()}")

    async def _in_step(self) -> None:
        """The standby has all that was committed so far, and commits wait for it."""
        written = await _ask(self.primary, "SELECT pg_current_wal_flush_lsn()")
        query = "SELECT true FROM pg_stat_replication WHERE sync_state = 'sync' AND flush_lsn >= $1"
        await until("the standby to catch up", lambda: _ask(self.primary, query, written))


async def _ask(server: PostgresServer, statement: str, *values: object) -> Any:
    connection = await asyncpg.connect(server.url, ssl=False, command_timeout=90)
    try:
        return await connection.fetchval(statement, *values)
    finally:
        connection.terminate()
