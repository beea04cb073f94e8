"""Reaches the outbox through SQLAlchemy."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import greenlet_spawn

from ..errors import TickwheelError
from .schema import create_on
from .table import Table, check_not_missing, holding_off_forks

T = TypeVar("T")

STATEMENT_SECONDS = 30


def table_on(connection: Connection) -> Table:
    """Within the connection's transaction if it has one. Else each statement is committed."""
    return Table(connection.dialect.name, partial(_execute, connection))


def is_in_memory(engine: Engine) -> bool:
    url = engine.url
    nameless = (url.database or ":memory:").endswith(":memory:")
    return engine.dialect.name == "sqlite" and (nameless or url.query.get("mode") == "memory")


class _InPlace(ThreadPoolExecutor):
    """Resolves host names on the loop's thread: a real pool refuses work as the process exits."""

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        done: Future[T] = Future()
        done.set_result(work(*args, **kwargs))
        return done


class EngineDatabase:
    """Connects as the engine does, but in a pool of its own.

    The application's pool may be exhausted, inherited through a fork, or tied to an event loop.
    """

    def __init__(self, engine: Engine) -> None:
        if is_in_memory(engine):
            raise TickwheelError("no relay can see a SQLite database in memory: use a file")
        self._engine = Engine(
            engine.pool.recreate(), engine.dialect, engine.url, hide_parameters=True
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        self.table = Table(engine.dialect.name, self._execute)

    def prepare(self) -> None:
        self._connected(create_on)

    def close(self) -> None:
        with suppress(Exception):  # the connection may be broken
            self._call(self._engine.dispose)
        if self._loop:
            self._loop.close()
            self._loop = None

    def _execute(self, statement: str, values: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        def work(connection: Connection) -> Sequence[Sequence[Any]]:
            if connection.dialect.name == "postgresql":
                connection.execution_options(isolation_level="AUTOCOMMIT")
            return _execute(connection, statement, values)

        return self._connected(work)

    def _connected(self, work: Callable[[Connection], T]) -> T:
        def connected() -> T:
            with self._engine.connect() as connection:
                return work(connection)

        return self._call(connected)

    def _call(self, work: Callable[[], T]) -> T:
        with holding_off_forks(self._engine.dialect.name):
            if not self._engine.dialect.is_async:
                return work()
            if self._loop is None:
                self._loop = asyncio.SelectorEventLoop()  # psycopg refuses Windows's default
                self._loop.set_default_executor(_InPlace())
            limited = asyncio.wait_for(greenlet_spawn(work), STATEMENT_SECONDS)
            return self._loop.run_until_complete(limited)


def _execute(
    connection: Connection, statement: str, values: Mapping[str, object]
) -> Sequence[Sequence[Any]]:
    if not connection.in_transaction():
        with connection.begin():
            return _execute(connection, statement, values)
    try:
        result = connection.execute(text(statement), values)
    except DBAPIError as error:
        check_not_missing(error.orig, "make it with `tickwheel.create_outbox(engine)`")
        raise
    return result.all() if result.returns_rows else []
