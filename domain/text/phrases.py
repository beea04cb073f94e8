"""Small pieces of English."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import dropwhile

from ..problems import Invalid
from ..timing.zones import zone

_LONGEST_GIST = 300
_GROUP_MARGINS = re.compile(r"^ +(?:\| |\+.*\n?)", re.MULTILINE)
_COMMAND = re.compile(r"((?:exited with status|died of signal) \d+)\n.*\n(?=\S)", re.DOTALL)


def counted(amount: float, noun: str) -> str:
    return f"{amount:,.12g} {noun}{'' if amount == 1 else 's'}"


def ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if number % 100 in (11, 12, 13) else ending}"


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else items[0]


def span(seconds: float | None) -> str:
    if seconds is None:
        return "\N{EN DASH}"
    if seconds < 0.9995:
        return f"{round(seconds * 1000, 1 if seconds < 0.01 else 0):g} ms"
    if seconds < 59.5:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    whole = round(seconds)
    for size, unit, part, part_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "min")):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size:,} {unit}" + (f" {rest} {part_unit}" if rest else "")
    return f"{whole // 60} min"


def relative(time: datetime, now: datetime) -> str:
    seconds = round((time - now).total_seconds())
    if seconds == 0:
        return "just now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"


def clock(time: datetime, timezone: str | None = None) -> str:
    """In UTC, and saying so, if the zone is newer than this machine's zone data."""
    try:
        local = time.astimezone(zone(timezone or "UTC"))
    except Invalid:
        local = time.astimezone(UTC)
    return f"{local:%a %Y-%m-%d %H:%M:%S %Z}"


def gist(error: str | None) -> str:
    """An error on one short line: a traceback's last exception, or a command's last words."""
    error = error or ""
    lines = (_GROUP_MARGINS.sub("", error) if ' |   File "' in error else error).splitlines()
    if frames := [n for n, line in enumerate(lines) if line.startswith('  File "')]:
        lines = list(dropwhile(lambda line: line.startswith(" "), lines[frames[-1] :])) or lines
    elif len(error) > _LONGEST_GIST and (command := _COMMAND.match(error)):
        lines = [command[1], "…", error[command.end() :]]
    text = " ".join(" ".join(lines).split())
    return text if len(text) <= _LONGEST_GIST else text[:_LONGEST_GIST] + "…"
