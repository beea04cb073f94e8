"""The named statements of the `.sql` files, and the values that go with them.

`name.py` runs the statements of `name.sql` beside it. Each begins with a line `-- name: ...`, and
writes its parameters as psql writes variables. docs/architecture.md shows how to try one.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import json

_HEADING = re.compile(r"^-- name: (\w+)\n", re.MULTILINE)
_COMMENT = re.compile(r"('[^']*')|--.*")
# Literals and casts are matched only so that no variable is seen inside them.
_VARIABLE = re.compile(r"'[^']*'|::|:([a-z]\w*)")
_ESCAPE = re.compile(r"\\(u....|.)")


class Statement:
    def __init__(self, name: str, source: str) -> None:
        self.name = name
        self.source = source
        self.parameters = list(dict.fromkeys(filter(None, _VARIABLE.findall(source))))
        numbers = {parameter: f"${n}" for n, parameter in enumerate(self.parameters, start=1)}
        # The name shows in pg_stat_activity and in the server's log.
        self.text = f"/* {name} */ {self._with(numbers)}"

    def filled(self, **sql: str) -> "Statement":
        """With SQL in place of some variables, for what cannot be a value. Never users' text."""
        return Statement(self.name, self._with(sql))

    def arguments(self, values: Mapping[str, object]) -> list[object]:
        if wrong := values.keys() ^ self.parameters:
            raise TypeError(f"`{self.name}` and its caller disagree about {sorted(wrong)}")
        return [values[name] for name in self.parameters]

    def _with(self, sql: Mapping[str, str]) -> str:
        return _VARIABLE.sub(lambda found: sql.get(found[1], found[0]), self.source)


def statements_of(module_file: str | Path, **sql: str) -> dict[str, Statement]:
    """By name, each `filled` with `sql`."""
    _, *parts = _HEADING.split(Path(module_file).with_suffix(".sql").read_text("utf-8"))
    return {
        name: Statement(name, _COMMENT.sub(r"\1", body).strip().removesuffix(";")).filled(**sql)
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


def columns(rows: Collection[object], kind: Any) -> dict[str, Sequence[Any]]:
    """An array for each field of `kind`, to put the rows together again with one `unnest`."""
    return {name: column(rows, name) for name in kind.__match_args__}


def column(rows: Collection[object], name: str) -> Sequence[Any]:
    return sparse(list(map(attrgetter(name), rows)))


def listed(values: Iterable[str | int | datetime | None]) -> str:
    """An array as text, for `::text::type[]`. asyncpg takes four times as long over a list."""
    elements = json.encode(list(values)).decode()[1:-1]
    # Both quote alike, but Postgres takes a control character as it is.
    return "{" + _ESCAPE.sub(_unescaped, elements) + "}"


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0] if escape[1] in '"\\' else json.decode(f'"{escape[0]}"', type=str)


def sparse(values: Sequence[Any]) -> Sequence[Any]:
    """Each element is dear to send. A column of NULLs goes empty, since `unnest` pads with them."""
    return () if values and values[0] is None and values.count(None) == len(values) else values


def once(values: Sequence[Any]) -> Sequence[Any]:
    """A column without NULLs, cut to one element if all are alike. SQL must fill in the rest."""
    return values[:1] if values.count(values[0]) == len(values) else values


class Parameters:
    """Collects the values of a statement whose conditions depend on the request's filters."""

    def __init__(self) -> None:
        self.values: list[object] = []

    def __call__(self, value: object, cast: str) -> str:
        self.values.append(value)
        return f"${len(self.values)}::{cast}"
