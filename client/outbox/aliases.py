"""Reaches the outbox through a Django database alias."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, DatabaseError, Error, connections, transaction

from ...domain.problems import quoted
from .. import diversion
from ..blocking_client import Client
from ..errors import TickwheelError
from .delivery import log
from .entries import Entry
from .sender import send_now, send_soon
from .table import Table, check_not_missing, holding_off_forks

_PARAMETER = re.compile(r"(?<=[ (]):(\w+)")


def write(alias: str, client: Client, entries: list[Entry]) -> None:
    table = Table(_dialect(alias), partial(_execute, alias))

    def send() -> None:
        connection: Any = connections[alias]
        in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
        if diversion.answer is not None or in_memory:
            send_now(table, client, rows)
        else:
            send_soon(alias, partial(AliasDatabase, alias), client, rows)

    with transaction.atomic(alias, savepoint=False):
        rows = [table.add(entry) for entry in entries]
        transaction.on_commit(send, alias)
    _wait_for_writers(connections[alias])
    _warn_unless_relayed(alias)


async def awrite(alias: str, client: Client, entries: list[Entry]) -> None:
    await sync_to_async(write)(alias, client, entries)


class AliasDatabase:
    """Django gives each thread a connection of its own."""

    def __init__(self, alias: str) -> None:
        self._alias, self._dialect = alias, _dialect(alias)
        self.table = Table(self._dialect, self._execute)

    def prepare(self) -> None:
        """The table is a migration's to make."""

    def close(self) -> None:
        with suppress(Error), holding_off_forks(self._dialect):  # the connection may be broken
            connections[self._alias].close()

    def _execute(self, statement: str, values: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        with holding_off_forks(self._dialect):
            if not transaction.get_autocommit(self._alias):
                transaction.set_autocommit(True, self._alias)
            return _execute(self._alias, statement, values)


def _wait_for_writers(connection: Any) -> None:
    """From now on another connection deletes rows, so SQLite's transactions must be IMMEDIATE.

    Django's default kind fails at once if it has read, and then meets another writer.
    """
    options = connection.settings_dict["OPTIONS"]  # shared by all threads
    if getattr(connection, "transaction_mode", "") is None:  # SQLite's, from Django 5.1 on
        connection.transaction_mode = options.setdefault("transaction_mode", "IMMEDIATE")


@cache
def _warn_unless_relayed(alias: str) -> None:
    relayed = getattr(settings, "TICKWHEEL", {}).get("OUTBOX")
    if relayed not in ([], ()) and alias not in (relayed or [DEFAULT_DB_ALIAS]):
        log.warning(
            "No worker relays the database %s, so a job that cannot be sent at once is never made:"
            ' add it to TICKWHEEL["OUTBOX"]',
            quoted(alias),
        )


def _dialect(alias: str) -> str:
    if alias not in connections:
        raise TickwheelError(f"Django's DATABASES has no alias {quoted(alias)}", "no_outbox")
    return connections[alias].vendor


def _execute(alias: str, statement: str, values: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
    with connections[alias].cursor() as cursor:
        in_order = [values[name] for name in _PARAMETER.findall(statement)]
        try:
            cursor.execute(_PARAMETER.sub("%s", statement.replace("%", "%%")), in_order)
        except DatabaseError as error:
            remedy = "add `tickwheel.django` to INSTALLED_APPS, and run `manage.py migrate"
            check_not_missing(error.__cause__, f"{remedy} --database {alias}`")
            raise
        return cursor.fetchall() if cursor.description else []
