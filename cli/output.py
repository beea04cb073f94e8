"""Tables for people and JSON for scripts. Nothing here reads markup, so users' text stays text."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import click
import msgspec
from rich.cells import cell_len

from ..domain.text.printable import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_NOT_PLAIN = re.compile("[^ -~]")


class Coloured(NamedTuple):
    text: str
    colour: str | None


def show_json(value: object) -> None:
    """On one line. JSON allows some control characters as they are, and a terminal obeys them."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=-1).decode()
    click.echo(
        _NOT_PLAIN.sub(lambda c: c[0] if c[0].isprintable() else json.dumps(c[0])[1:-1], text)
    )


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A row is one line however narrow the terminal, so that an id can be copied whole."""
    cells = [[_cell(value) for value in row] for row in (headings, *rows)]
    widths = [max(cell_len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    click.echo(styled(table_line(headings, widths), bold=True))
    for row in cells[1:]:
        click.echo(table_line(row, widths))


def table_line(row: Sequence[object], widths: Sequence[int]) -> str:
    cells = zip(map(_cell, row), widths, strict=True)
    return "  ".join(
        styled(text, colour) + " " * (width - cell_len(text)) for (text, colour), width in cells
    ).rstrip()


def show_fields(fields: dict[str, object]) -> None:
    """One on each line, leaving out those that are None."""
    width = max(map(len, fields))
    for name, value in fields.items():
        if value is not None:
            click.echo(table_line((name, value), (width, 0)))


def say(text: str) -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    """A remark for a person, kept out of what a script reads."""
    click.echo(printable(text), err=True)


def styled(text: str, colour: str | None = None, *, bold: bool = False) -> str:
    """click drops the styles again when the output is not a terminal."""
    if not (colour or bold) or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=colour, bold=bold or None)


def _cell(value: object) -> Coloured:
    if isinstance(value, Coloured):
        return Coloured(printable(value.text), value.colour)
    if isinstance(value, datetime):
        return Coloured(f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z", None)
    return Coloured("-" if value is None else printable(str(value)), None)
