"""Sends a transaction's rows straight after its commit. What it leaves, a relay takes.

It is told only ids, and reads the rows on a connection of its own. So it sends nothing that a
savepoint, a failed commit or an outer transaction has undone.
"""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from importlib import import_module

from ...config.outage import Outage
from .. import diversion
from ..blocking_client import Client
from .delivery import Delivery, log, report_failure
from .table import Database, Table, Written, page_of

MOST_WAITING = 10_000
IDLE_SECONDS = 1.0
EXIT_SECONDS = 2.0


class _Senders:
    """A thread for each database and client, for as long as it has work."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[Hashable, deque[Written]] = {}
        self.outage = Outage(log)

    def add(
        self, key: Hashable, reach: Callable[[], Database], client: Client, rows: list[Written]
    ) -> None:
        with self._changed:
            if key not in self._waiting:
                # A fork would leave a module half imported if the thread were loading it.
                import_module("urllib3")
                import_module("importlib.metadata")
                arguments = key, reach(), client
                threading.Thread(
                    target=self._work, args=arguments, name="tickwheel-outbox", daemon=True
                ).start()
                self._waiting[key] = deque()
            waiting = self._waiting[key]
            waiting.extend(rows[: MOST_WAITING - len(waiting)])
            self._changed.notify_all()

    def finish(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not any(self._waiting.values()), EXIT_SECONDS)

    def _work(self, key: Hashable, database: Database, client: Client) -> None:
        while ids := self._next_page(key):
            try:
                if diversion.answer is None:
                    client._address()  # without one, the database need not be asked
                    Delivery(database.table, client, database.table.read(ids), self.outage).run()
            except Exception as error:
                report_failure(self.outage, error)
                database.close()
            with self._changed:
                for _ in ids:
                    self._waiting[key].popleft()
                self._changed.notify_all()
        database.close()

    def _next_page(self, key: Hashable) -> list[int]:
        with self._changed:
            waiting = self._waiting[key]
            if not self._changed.wait_for(lambda: waiting, IDLE_SECONDS):
                del self._waiting[key]
            return page_of(waiting)


_senders = _Senders()
atexit.register(_senders.finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_senders.reset)


def send_soon(
    source: Hashable, reach: Callable[[], Database], client: Client, rows: list[Written]
) -> None:
    """Neither waits nor raises, since the application has committed."""
    try:
        _senders.add((source, client), reach, client, rows)
    except Exception as error:
        report_failure(_senders.outage, error)


def send_now(table: Table, client: Client, rows: list[Written]) -> None:
    """On the caller's thread and connection: for a fake, or a database that no other can see."""
    while ids := page_of(rows):
        delivery = Delivery(table, client, table.read(ids), _senders.outage)
        delivery.run(at_once=1)
        rows = [] if delivery.interrupted else rows[len(ids) :]
