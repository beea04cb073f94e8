"""Connections to Postgres, directly or through a pooler in transaction mode."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Self

import asyncpg
from asyncpg import Record

from ..config.settings import Settings
from ..domain.problems import Invalid, Unavailable
from .connecting import connect_options, failure_to_connect
from .session import Session
from .statements import statements_of

SQL = statements_of(__file__)
log = logging.getLogger(__name__)

TIMEOUT = 10.0

_SETTINGS = {
    "timezone": "UTC",
    "tickwheel.knows_holds": "on",  # see migration 6
    # Locking a job and then reading its fires needs a new snapshot for each statement.
    "default_transaction_isolation": "read committed",
    # A frozen node must lose its row locks well before any lease runs out.
    "lock_timeout": "2500",
    "idle_in_transaction_session_timeout": "2000",
    "tcp_user_timeout": "3000",
    "statement_timeout": "8000",
    # A queue's statistics are always stale. So each statement is written to have one sensible
    # plan, nested loops over the index that it names by its conditions, and is planned once.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_memoize": "off",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
}

# SQLSTATE prefixes that mean "not now": lost connection, ended transaction, lack of resources,
# shutdown or timeout, system error, refused login, standby, lock timeout, missing database.
_PASSING = ("08", "25P03", "40", "53", "57", "58", "28", "25006", "55P03", "3D000")
# Those by which a server that answers will not do its work: a full disk or memory, an I/O error,
# read-only, a missing privilege, corruption.
_REFUSALS = ("53", "58", "25006", "42501", "XX")


class Busy(Unavailable):
    """A lock could not be had in time."""


class TooSlow(Unavailable):
    """Postgres did not finish in time. It may be away, or the work may be too much at once."""


class Database:
    """A pool. An outage comes out of it as `Unavailable`, always within the timeout."""

    def __init__(self, settings: Settings, connections: int | None = None) -> None:
        if not settings.database_url:
            raise Invalid("set TICKWHEEL_DATABASE_URL, such as postgresql://user:password@host/db")
        self.namespace = settings.namespace
        self.listeners: list[Callable[[Session], None]] = []
        self.on_refusal: Callable[[str], None] = lambda _: None
        self._options = connect_options(settings.database_url)
        self._size = connections or settings.database_connections
        self._settings = _SETTINGS | {"search_path": f'"{settings.namespace}"'}
        self._pool: asyncpg.Pool[Record] | None = None
        self._opening = asyncio.Lock()
        self._pooled = False
        self._begin = "BEGIN"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._pool is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._pool.close(), 1)
            self._pool.terminate()

    def session(self, timeout: float = TIMEOUT) -> AbstractAsyncContextManager[Session]:
        """For statements that need not be atomic together."""
        return self._use(timeout, atomic=False)

    def transaction(self, timeout: float = TIMEOUT) -> AbstractAsyncContextManager[Session]:
        return self._use(timeout, atomic=True)

    @asynccontextmanager
    async def _use(self, timeout: float, *, atomic: bool) -> AsyncIterator[Session]:
        pool, connection = await self._acquire(timeout)
        atomic = atomic or self._pooled
        session = Session(connection)

        # Cancelling a statement hangs on a half-open connection, and could turn a commit that
        # waits for its standby into a visible one. So the connection is dropped instead.
        def drop() -> None:
            with suppress(asyncpg.InterfaceError):
                connection.terminate()

        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        watchdog = loop.call_later(timeout, drop)
        try:
            if atomic:
                await connection.execute(self._begin)
            yield session
            if atomic:
                await connection.execute("COMMIT")
        except Exception as error:
            if _is_closed(connection):
                await pool.expire_connections()
                if loop.time() >= deadline - 0.01:
                    raise TooSlow(f"Postgres did not answer within {timeout:g} s") from error
                raise Unavailable("the connection to Postgres was lost; try again") from error
            if atomic:
                try:
                    await connection.execute("ROLLBACK")
                except Exception:
                    drop()
            state = getattr(error, "sqlstate", None) or ""
            if state.startswith(_REFUSALS):
                self.on_refusal(str(error).partition("\n")[0])
            if state.startswith(("40", "55P03")):
                raise Busy("the job is locked by another request; try again") from error
            if state.startswith(_PASSING):
                if state == "25006":  # a standby: the primary is now elsewhere
                    await pool.expire_connections()
                kind = TooSlow if state == "57014" else Unavailable
                raise kind(f"Postgres is unavailable: {error}") from error
            raise
        except BaseException:
            drop()
            raise
        finally:
            try:
                # The watchdog stays on, since closing an expired connection can hang too. The pool
                # releases in a task of its own, and objects if the connection was dropped or lost
                # just before that ran. It has the connection back then, and a commit stands.
                with suppress(asyncpg.InternalClientError):
                    await pool.release(connection)
            finally:
                watchdog.cancel()
        for listener in self.listeners:
            listener(session)

    async def _acquire(
        self, timeout: float
    ) -> tuple["asyncpg.Pool[Record]", "asyncpg.pool.PoolConnectionProxy[Record]"]:
        try:
            async with asyncio.timeout(timeout):
                pool = self._pool or await self._open()
                return pool, await pool.acquire()
        except (
            OSError,
            ValueError,
            asyncpg.PostgresError,
            asyncpg.InterfaceError,
            asyncpg.InternalClientError,
        ) as error:
            raise failure_to_connect(error) from error

    async def _open(self) -> "asyncpg.Pool[Record]":
        async with self._opening:
            if self._pool is None:
                self._pooled = await self._behind_pooler()
                options: dict[str, Any] = {"server_settings": self._settings}
                if self._pooled:
                    # Each transaction may get another server connection, so nothing can stay on it.
                    options = {"statement_cache_size": 0}
                    local = "; ".join(f"SET LOCAL {k} = '{v}'" for k, v in _SETTINGS.items())
                    self._begin = (
                        "BEGIN ISOLATION LEVEL READ COMMITTED;"
                        f' SET LOCAL search_path = "{self.namespace}"; {local}'
                    )
                self._pool = await asyncpg.create_pool(
                    min_size=0,
                    max_size=self._size,
                    max_queries=1 << 60,
                    max_cached_statement_lifetime=0,
                    reset=_leave_as_is,
                    **self._options,
                    **options,
                )
            return self._pool

    async def _behind_pooler(self) -> bool:
        """A pooler makes up the process id that it gives a client."""
        probe = await asyncpg.connect(**self._options, statement_cache_size=0)
        try:
            async with probe.transaction(isolation="read_committed"):
                (server,) = await probe.fetch(SQL["describe_server"].text)
            if probe.get_server_version().major < 15:
                raise Invalid("Tickwheel needs Postgres 15 or later")
            if (encoding := server["encoding"]) != "UTF8":
                raise Invalid(f"the database's encoding is {encoding}: create it with UTF8")
            if server["unsafe"]:
                log.warning("fsync or synchronous_commit is off: a Postgres crash can lose jobs")
            return bool(server["pid"] != probe.get_server_pid())
        finally:
            probe.terminate()


def _is_closed(connection: "asyncpg.pool.PoolConnectionProxy[Record]") -> bool:
    try:
        return connection.is_closed()
    except asyncpg.InterfaceError:  # the pool has already taken it back
        return True


async def _leave_as_is(_: object) -> None:
    """Nothing changes a connection's state, so the pool's reset would be a wasted round trip."""
