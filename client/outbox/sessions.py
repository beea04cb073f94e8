"""Writes to the outbox within a SQLAlchemy session's transaction, and hears of its commit."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, MetaData, event
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.orm import Session, SessionTransaction

from .. import diversion
from ..blocking_client import Client
from .engines import EngineDatabase, is_in_memory, table_on
from .entries import Entry
from .schema import outbox_table
from .sender import send_now, send_soon
from .table import NAME, Written, check_dialect

# Shown to `get_bind`, so that a session which reads from replicas picks the primary.
_A_WRITE = outbox_table(MetaData()).insert()


class _Unwritten(NamedTuple):
    savepoint: SessionTransaction | None
    client: Client
    entries: list[Entry]


class _Watch:
    """What one session's transaction has put into the outbox.

    Entries are written at once, with two exceptions. A plain call cannot wait for an async
    session. And SQLite's driver sends no BEGIN before a SAVEPOINT, so releasing that would commit
    the row even if the session then rolls back. Those entries are written when the outermost
    savepoint has been released, or before the commit.
    """

    def __init__(self, session: Session) -> None:
        self._unwritten: list[_Unwritten] = []
        self._written: dict[tuple[Connection, Client], list[Written]] = defaultdict(list)
        self._released: SessionTransaction | None = None
        event.listen(session, "before_commit", self._before_commit)
        event.listen(session, "after_commit", self._after_commit)
        event.listen(session, "after_transaction_end", self._after_end)

    def add(self, session: Session, client: Client, entries: list[Entry], may_wait: bool) -> None:
        dialect = _dialect(session)
        savepoint = session.get_nested_transaction()
        # Earlier entries must stay ahead, and must not be undone with this savepoint.
        if may_wait and not (savepoint and (dialect == "sqlite" or self._unwritten)):
            connection = session.connection(bind_arguments={"clause": _A_WRITE})
            self._catch_up(connection)
            self._write(connection, client, entries)
        else:
            if not session.in_transaction():
                session.begin()
            self._unwritten.append(_Unwritten(savepoint, client, entries))

    def _write(self, connection: Connection, client: Client, entries: list[Entry]) -> None:
        self._written[connection, client] += map(table_on(connection).add, entries)

    def _catch_up(self, connection: Connection) -> None:
        unwritten, self._unwritten = self._unwritten, []
        try:
            for _, client, entries in unwritten:
                self._write(connection, client, entries)
        except BaseException:
            # Their calls have returned, so the transaction must not commit without them.
            connection.invalidate()
            raise

    def _before_commit(self, session: Session) -> None:
        root = session.get_transaction()
        if root and self._unwritten and not session.in_nested_transaction():
            self._catch_up(root.connection(None, clause=_A_WRITE))

    def _after_commit(self, session: Session) -> None:
        self._released = session.get_nested_transaction()
        if self._released:
            return
        for (connection, client), rows in self._written.items():
            engine = connection.engine
            if diversion.answer is not None or is_in_memory(engine):
                send_now(table_on(connection), client, rows)
            else:
                send_soon(engine.pool, partial(EngineDatabase, engine), client, rows)

    def _after_end(self, session: Session, ended: SessionTransaction) -> None:
        released, self._released = ended is self._released, None
        if ended.parent is None:
            self._unwritten.clear()
            self._written.clear()
        elif ended.nested:
            outer, own = session.get_nested_transaction(), []
            while self._unwritten and self._unwritten[-1].savepoint is ended:
                own.append(self._unwritten.pop()._replace(savepoint=outer))
            if released:
                self._unwritten += reversed(own)
                if self._unwritten and outer is None:
                    self._catch_up(ended.parent.connection(None, clause=_A_WRITE))


def write(tx: Any, client: Client, entries: list[Entry]) -> None:
    session = _session(tx)
    if isinstance(session, Session):
        _add(session, client, entries)
    else:
        _add(session.sync_session, client, entries, may_wait=False)


async def awrite(tx: Any, client: Client, entries: list[Entry]) -> None:
    session = _session(tx)
    if isinstance(session, Session):
        _add(session, client, entries)
    else:
        await session.run_sync(_add, client, entries)


def _add(session: Session, client: Client, entries: list[Entry], may_wait: bool = True) -> None:
    if NAME not in session.info:
        session.info[NAME] = _Watch(session)
    session.info[NAME].add(session, client, entries, may_wait)


def _session(tx: Any) -> Any:
    """Told by their attributes, since SQLAlchemy's async classes need greenlet to be imported."""
    session = tx() if hasattr(tx, "session_factory") else tx
    if not isinstance(getattr(session, "sync_session", session), Session):
        raise TypeError(
            f"tx: expected a SQLAlchemy session or a Django database alias, not {type(tx).__name__}"
        )
    return session


def _dialect(session: Session) -> str:
    try:
        dialect = session.get_bind(clause=_A_WRITE).dialect.name
    except UnboundExecutionError:
        raise TypeError("tx: the session needs a `bind`, the database of the outbox") from None
    check_dialect(dialect)
    return dialect
