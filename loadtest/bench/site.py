"""The work directory and its Postgres server, in which every run gets a database of its own."""

import fcntl
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import asyncpg

from loadtest.bench.options import Options
from loadtest.children import RunFailed
from tickwheel.cli.embedded import NatsServer, PostgresServer

# Time allowed for creating jobs before they fall due, as a multiple of the estimate.
USUAL_MARGIN = 1.25

_DATABASE = "bench"


class Site:
    def __init__(
        self,
        directory: Path,
        postgres: PostgresServer,
        options: Options,
        status: Callable[[str], None],
        show: Callable[[str], None],
    ) -> None:
        self.postgres = postgres
        self.options = options
        self.status = status
        self.show = show
        self.scratch = directory / "bench-run"
        self.database_url = f"{postgres.url.rpartition('/')[0]}/{_DATABASE}"
        self.margin = USUAL_MARGIN

    @asynccontextmanager
    async def database(self, snapshot: str | None) -> AsyncIterator["asyncpg.Connection"]:
        """An empty database or a snapshot's copy, and an empty scratch directory.

        Both last until the next call, so that the logs of a failed run can be read.
        """
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        self.status(f"copying {snapshot}" if snapshot else "making a database")
        # FILE_COPY ends with a checkpoint, so no run pays for the writes of the one before.
        await self._administer(
            f"DROP DATABASE IF EXISTS {_DATABASE} WITH (FORCE)",
            f"CREATE DATABASE {_DATABASE} TEMPLATE {snapshot or 'template0'} STRATEGY FILE_COPY",
        )
        connection = await asyncpg.connect(self.database_url)
        try:
            yield connection
        finally:
            connection.terminate()

    async def keep_database(self, snapshot: str) -> None:
        """Makes the last run's database a snapshot, which autovacuum has no reason to touch."""
        self.status(f"vacuuming {snapshot}")
        connection = await asyncpg.connect(self.database_url)
        try:
            await connection.execute("VACUUM (ANALYZE)")
        finally:
            await connection.close()
        await self._administer(f"ALTER DATABASE {_DATABASE} RENAME TO {snapshot}")

    async def databases(self) -> list[str]:
        rows = await self._administer("SELECT datname FROM pg_database")
        return [row[0] for row in rows]

    async def drop(self, snapshot: str) -> None:
        await self._administer(f"DROP DATABASE {snapshot} WITH (FORCE)")

    async def _administer(self, *statements: str) -> list[asyncpg.Record]:
        connection = await asyncpg.connect(self.postgres.url)
        try:
            return [row for statement in statements for row in await connection.fetch(statement)]
        finally:
            await connection.close()


@contextmanager
def open_site(
    directory: Path, options: Options, status: Callable[[str], None], show: Callable[[str], None]
) -> Iterator[Site]:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (directory / "bench.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunFailed(f"another benchmark is using {directory}") from None
        library = {"shared_preload_libraries": "pg_stat_statements"} if options.statements else {}
        postgres = PostgresServer(directory / "bench-postgres", settings=library | options.postgres)
        site = Site(directory, postgres, options, status, show)
        postgres.stop_orphan()
        NatsServer(site.scratch / "nats").stop_orphan()
        status("starting Postgres")
        with postgres:
            yield site
