"""Does for runs and hooks what Django does for requests: looks after database connections.

A test's fake runs them in the test's own thread and transaction, which must be left alone.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections, reset_queries
from django.db.backends.signals import connection_created

from ..client import diversion
from ..worker.context import Context
from ..worker.main_loop import in_a_loop

# The aliases that the current async run or hook has connected to.
_opened: ContextVar[set[str] | None] = ContextVar("tickwheel_opened", default=None)


def around_plain(ctx: Context) -> Iterator[None]:
    """A task's thread keeps its connections for `CONN_MAX_AGE`."""
    if diversion.answer is not None:
        yield
        return
    if not in_a_loop():
        _opened.set(None)  # in this thread's copy of the context
    reset_queries()
    close_old_connections()
    for connection in connections.all(initialized_only=True):
        # Or a restart of the database would fail one run in every thread.
        connection.health_check_enabled = True
    try:
        yield
    finally:
        close_old_connections()


@asynccontextmanager
async def around_async(ctx: Context | None = None) -> AsyncIterator[None]:
    """Gives the async ORM a thread and connections for this run alone, as under ASGI.

    On the one thread that it shares otherwise, a slow query would hold up every other run, and the
    end of one run would close the cursors of the rest.
    """
    if diversion.answer is not None:
        yield
        return
    opened: set[str] = set()
    token = _opened.set(opened)
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            _opened.reset(token)
            if opened:  # a run that made no query needs no thread
                await sync_to_async(connections.close_all)()


def closing(hook: Callable[[], Any]) -> Callable[[], Any]:
    """A start-up or shutdown hook that leaves no connection open."""

    @wraps(hook)
    async def awaited() -> None:
        async with around_async():
            await hook()

    @wraps(hook)
    def plain() -> object:
        try:
            return hook()
        finally:
            if diversion.answer is None:
                connections.close_all()

    return awaited if inspect.iscoroutinefunction(hook) else plain


def _note(connection: Any, **_: object) -> None:
    if (opened := _opened.get()) is not None:
        opened.add(connection.alias)


connection_created.connect(_note)
