"""One use of a connection: it runs statements, and gives their rows named fields."""

from collections import defaultdict
from itertools import starmap
from typing import Any, TypeVar

import asyncpg
from asyncpg import Record

from ..domain.firing.lanes import lane_of
from ..domain.firing.news import News
from ..domain.firing.tally import Tally
from .statements import Statement

Row = TypeVar("Row")


class Session:
    """A connection, and what its statements have to announce once they are committed."""

    def __init__(self, connection: "asyncpg.pool.PoolConnectionProxy[Record]") -> None:
        # For SQL that is built at run time.
        self.execute = connection.execute
        self.fetch = connection.fetch
        self.fetchval = connection.fetchval
        self.news = News()
        self.tallies: defaultdict[tuple[str, str], Tally] = defaultdict(Tally)  # by tenant and task

    def tally(self, lane: str) -> Tally:
        return self.tallies[lane_of(lane)[:2]]

    async def run(self, statement: Statement, /, **values: object) -> None:
        await self.execute(statement.text, *statement.arguments(values))

    async def value(self, statement: Statement, /, **values: object) -> Any:
        """The first column of the first row, or None without a row."""
        return await self.fetchval(statement.text, *statement.arguments(values))

    async def records(self, statement: Statement, /, **values: object) -> list[Record]:
        return await self.fetch(statement.text, *statement.arguments(values))

    async def column(self, statement: Statement, /, **values: object) -> list[Any]:
        return [only for (only,) in await self.records(statement, **values)]

    async def rows(self, statement: Statement, kind: type[Row], /, **values: object) -> list[Row]:
        return rows_as(kind, await self.records(statement, **values))

    async def row(self, statement: Statement, kind: type[Row], /, **values: object) -> Row:
        """For a statement that always gives one."""
        (row,) = await self.rows(statement, kind, **values)
        return row


def rows_as(kind: type[Row], records: list[Record]) -> list[Row]:
    """`kind` is a struct or named tuple whose fields are the columns, in their order."""
    fields: tuple[str, ...] = kind.__match_args__  # type: ignore[attr-defined]
    if records and (found := tuple(records[0].keys())) != fields:
        raise TypeError(f"the columns {found} are not the fields of {kind.__name__}")
    return list(starmap(kind, records))


def is_bad_value(error: Exception) -> bool:
    """Whether a statement failed for a value that it was given, and so would fail again."""
    return isinstance(error, asyncpg.DataError | asyncpg.IntegrityConstraintViolationError)
