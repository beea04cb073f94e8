"""The outbox's statements, for Postgres and SQLite under either library.

Each stands alone, so no lock outlasts it. Times are the database's, so hosts' clocks do not matter.
A row is sent from `due_at` on. Without a `due_at`, no relay takes it.
"""

import json
import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol, TypeAlias

from .. import diversion
from ..errors import TickwheelError
from .entries import Entry

NAME = "tickwheel_outbox"
PAGE_ROWS = 500
PAGE_BYTES = 4_000_000
# For so many seconds a new row is left to the process that wrote it.
HEAD_START = 2.0
LEASE = 5.0

Execute: TypeAlias = Callable[[str, Mapping[str, object]], Sequence[Sequence[Any]]]
"""Runs a statement whose parameters are written `:name`, and gives its rows."""

_WORDS = {
    "postgresql": {
        "now": "statement_timestamp()",
        "later": "statement_timestamp() + CAST(:seconds AS float8) * interval '1 second'",
        "in_ids": "= ANY(CAST(:ids AS bigint[]))",
        "in_names": "= ANY(CAST(:names AS text[]))",
    },
    "sqlite": {
        "now": "strftime('%Y-%m-%d %H:%M:%f', 'now')",
        "later": "strftime('%Y-%m-%d %H:%M:%f', julianday('now') + :seconds / 86400.0)",
        "in_ids": "IN (SELECT value FROM json_each(:ids))",
        "in_names": "IN (SELECT value FROM json_each(:names))",
    },
}
DIALECTS = _WORDS.keys()
_ROW = "id, task, name, idempotency_key, traceparent, timed, refusals, request"

# SQLite notes its locks in the process's memory. A child that was forked while one of our threads
# held a lock would find the database locked for ever.
_no_fork = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_no_fork.release
    )


class Written(NamedTuple):
    id: int
    size: int


class Row(NamedTuple):
    id: int
    task: str
    name: str | None
    idempotency_key: str
    traceparent: str | None
    timed: bool
    refusals: int
    request: str


class Table:
    def __init__(self, dialect: str, execute: Execute) -> None:
        check_dialect(dialect)
        self._dialect, self._execute = dialect, execute

    def add(self, entry: Entry) -> Written:
        size = len(entry.request)
        ((row_id,),) = self._run(
            "INSERT INTO {table} (created_at, due_at, refusals, size,"
            " task, name, idempotency_key, traceparent, timed, request)"
            " VALUES ({now}, {later}, 0, :size,"
            " :task, :name, :idempotency_key, :traceparent, :timed, :request) RETURNING id",
            # What is meant for a test's fake never falls due.
            seconds=HEAD_START if diversion.answer is None else None,
            size=size,
            **entry._asdict(),
        )
        return Written(row_id, size)

    def read(self, ids: Collection[int]) -> list[Row]:
        """Those that were committed, and have been neither sent nor refused since."""
        return self._rows(
            "SELECT {row} FROM {table} WHERE id {in_ids} AND (due_at IS NOT NULL OR error IS NULL)",
            ids=list(ids),
        )

    def due(self) -> list[Written]:
        found = self._run(
            "SELECT id, size FROM {table} WHERE due_at <= {now} ORDER BY due_at, id LIMIT :most",
            most=PAGE_ROWS,
        )
        return [Written(*row) for row in found]

    def lease(self, ids: Collection[int]) -> list[Row]:
        """Those that no other relay took first."""
        return self._rows(
            "UPDATE {table} SET due_at = {later}"
            " WHERE id {in_ids} AND due_at <= {now} RETURNING {row}",
            ids=list(ids),
            seconds=LEASE,
        )

    def release(self, ids: Collection[int]) -> None:
        self._run(
            "UPDATE {table} SET due_at = created_at WHERE id {in_ids} AND due_at IS NOT NULL",
            ids=list(ids),
        )

    def first_unsent(self, names: Collection[str], besides: Collection[int]) -> dict[str, int]:
        """For each name, the first row that is still to make a job of that name."""
        found = self._run(
            "SELECT name, min(id) FROM {table}"
            " WHERE name {in_names} AND due_at IS NOT NULL AND NOT (id {in_ids}) GROUP BY name",
            names=list(names),
            ids=list(besides),
        )
        return {row[0]: row[1] for row in found}

    def remove(self, ids: Collection[int]) -> None:
        self._run("DELETE FROM {table} WHERE id {in_ids}", ids=list(ids))

    def postpone(self, ids: Collection[int], error: str, seconds: float, refused: bool) -> None:
        self._run(
            "UPDATE {table} SET due_at = {later}, error = :error, refusals = refusals + :more"
            " WHERE id {in_ids} AND due_at IS NOT NULL",
            ids=list(ids),
            error=error,
            seconds=seconds,
            more=int(refused),
        )

    def keep(self, ids: Collection[int], error: str) -> None:
        self._run(
            "UPDATE {table} SET due_at = NULL, error = :error, refusals = refusals + 1"
            " WHERE id {in_ids}",
            ids=list(ids),
            error=error,
        )

    def _rows(self, statement: str, **values: object) -> list[Row]:
        return sorted(Row(*row) for row in self._run(statement, **values))

    def _run(self, statement: str, **values: object) -> Sequence[Sequence[Any]]:
        if self._dialect == "sqlite":
            values = {k: json.dumps(v) if isinstance(v, list) else v for k, v in values.items()}
        return self._execute(
            statement.format(table=NAME, row=_ROW, **_WORDS[self._dialect]), values
        )


class Database(Protocol):
    """An application's database, as one background thread reaches it, on its own connection."""

    table: Table

    def prepare(self) -> None:
        """Makes the table, where that is not a migration's job."""

    def close(self) -> None:
        """The next statement connects again."""


def page_of(rows: Iterable[Written]) -> list[int]:
    """The ids of as many of the first rows as may be in memory together."""
    ids: list[int] = []
    size = 0
    for row in rows:
        if len(ids) == PAGE_ROWS or size >= PAGE_BYTES:
            break
        ids.append(row.id)
        size += row.size
    return ids


def holding_off_forks(dialect: str) -> AbstractContextManager[object]:
    return _no_fork if dialect == "sqlite" else nullcontext()


def check_dialect(dialect: str) -> None:
    if dialect not in DIALECTS:
        raise TickwheelError(f"an outbox needs Postgres or SQLite, not {dialect}", "no_outbox")


def check_not_missing(driver_error: BaseException | None, remedy: str) -> None:
    state = getattr(driver_error, "sqlstate", None) or getattr(driver_error, "pgcode", None)
    if state == "42P01" or f"no such table: {NAME}" in str(driver_error):
        raise TickwheelError(f"the database has no table `{NAME}`: {remedy}", "no_outbox") from None
