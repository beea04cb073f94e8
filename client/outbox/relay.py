"""The part of a worker that sends what applications have left in their outboxes."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from ...config.outage import Outage
from ...domain.problems import Invalid
from .. import diversion
from ..blocking_client import Client
from ..errors import TickwheelError
from .delivery import Delivery, log, report_failure
from .table import Database, page_of

if TYPE_CHECKING:
    from sqlalchemy import Engine
    from sqlalchemy.ext.asyncio import AsyncEngine

Outbox: TypeAlias = "Engine | AsyncEngine | str"
Outboxes: TypeAlias = "Outbox | Sequence[Outbox] | None"

POLL_SECONDS = 1.0
START_SECONDS = 5.0
STOP_SECONDS = 0.5


class Relay:
    """Owns a thread and a connection, so a task that blocks the worker's loop delays no row."""

    def __init__(self, database: Database, client: Client) -> None:
        self._database, self._client = database, client
        self._database_outage, self._server_outage = Outage(log), Outage(log)
        self._prepared = False
        self.has_tried = threading.Event()
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self._run, name="tickwheel-relay", daemon=True)

    def _run(self) -> None:
        while not self.stop.is_set():
            try:
                more = self._step()
                self._database_outage.end("The outbox can be read again")
            except Exception as error:
                report_failure(self._database_outage, error)
                self._database.close()
                more = False
            self.has_tried.set()
            if not more:
                self.stop.wait(POLL_SECONDS)
        self._database.close()

    def _step(self) -> bool:
        """Says whether to go on at once."""
        if not self._prepared:
            self._database.prepare()
            self._prepared = True
            return True
        if diversion.answer is not None:  # real rows must not end in a test's fake
            return False
        table = self._database.table
        if not (ids := page_of(table.due())):
            return False
        delivery = Delivery(table, self._client, table.lease(ids), self._server_outage)
        if untried := delivery.run():
            table.release(untried)
        return not delivery.interrupted


def relays_of(outboxes: Outboxes, client: Client) -> list[Relay]:
    """Raises for a mistake, and opens no connection."""
    if outboxes is None:
        return []
    given = outboxes if isinstance(outboxes, list | tuple) else [outboxes]
    try:
        relays = [Relay(_database(outbox), client) for outbox in given]
    except TickwheelError as error:
        raise Invalid(f"outbox: {error.detail}") from None
    try:
        if relays:
            client._address()
    except TickwheelError as error:
        raise Invalid(
            "a worker with an `outbox` creates jobs, and so needs an API key of the application's"
            f" tenant: {error.detail}"
        ) from None
    return relays


@asynccontextmanager
async def relaying(relays: list[Relay]) -> AsyncIterator[None]:
    """Once it is entered the tables exist, unless their database is away."""
    for relay in relays:
        relay.thread.start()
    try:
        await asyncio.gather(*(asyncio.to_thread(r.has_tried.wait, START_SECONDS) for r in relays))
        yield
    finally:
        for relay in relays:
            relay.stop.set()
        # A page that is cut short is sent again by another relay.
        await asyncio.gather(*(asyncio.to_thread(r.thread.join, STOP_SECONDS) for r in relays))


def _database(outbox: object) -> Database:
    if isinstance(outbox, str):
        if "://" in outbox or "django" not in sys.modules:  # not shown: a URL may hold a password
            raise Invalid(
                "outbox: text names a database alias in a program that uses Django:"
                " for a URL, give `sqlalchemy.create_engine(url)`"
            )
        from .aliases import AliasDatabase

        return AliasDatabase(outbox)
    engine: Any = getattr(outbox, "sync_engine", outbox)
    if not hasattr(engine, "pool"):
        raise Invalid(
            "outbox: expected a SQLAlchemy engine, a Django database alias or a list of these,"
            f" not {type(outbox).__name__}"
        )
    from .engines import EngineDatabase

    return EngineDatabase(engine)
