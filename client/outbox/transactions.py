"""Hands entries to the library that a `tx=` belongs to."""

import sys
from typing import Any, Protocol

from ..blocking_client import Client
from .entries import Entry


class Library(Protocol):
    def write(self, tx: Any, client: Client, entries: list[Entry], /) -> None: ...

    async def awrite(self, tx: Any, client: Client, entries: list[Entry], /) -> None: ...


def library_of(tx: object) -> Library:
    """Whoever has a transaction has imported its library."""
    if isinstance(tx, str) and "django" in sys.modules:
        from . import aliases

        return aliases
    if not isinstance(tx, str) and "sqlalchemy" in sys.modules:
        from . import sessions

        return sessions
    raise TypeError(
        "tx: expected a SQLAlchemy session, or a database alias in a program that uses Django,"
        f" not {type(tx).__name__}"
    )
