"""Numbers, times and JSON, written for people."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import dropwhile

import msgspec
from markupsafe import Markup, escape

from tickwheel.domain.zones import zone
from tickwheel.gateway.dashboard.visit import COUNT_TO

# Indenting deeply nested JSON can make it a hundred times longer.
_MOST_INDENTED = 32 * 1024
_LONGEST_GIST = 300


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def backlog(count: int) -> str:
    """A count that may have been cut short."""
    return f"{count:,}+" if count >= COUNT_TO else f"{count:,}"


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
    return f"{time.astimezone(zone(timezone) if timezone else UTC):%a %Y-%m-%d %H:%M:%S %Z}"


def status(name: str) -> str:
    return name.replace("_", " ").capitalize()


def gist(error: str | None) -> str:
    """An error on one short line. Of a Python traceback, that is the last exception in it."""
    lines = (error or "").splitlines()
    if frames := [n for n, line in enumerate(lines) if line.startswith('  File "')]:
        lines = list(dropwhile(lambda line: line.startswith(" "), lines[frames[-1] :])) or lines
    text = " ".join(" ".join(lines).split())
    return text if len(text) <= _LONGEST_GIST else text[:_LONGEST_GIST] + "…"


def json_text(raw: msgspec.Raw) -> str:
    """Indented but never parsed into values, so that numbers keep their digits."""
    text = bytes(raw)
    if len(text) <= _MOST_INDENTED:
        with suppress(msgspec.DecodeError, RecursionError):
            text = msgspec.json.format(text)
    return text.decode(errors="replace")


def prose(message: str) -> Markup:
    """One of Tickwheel's own messages, with what it puts in backticks set as code."""
    text = str(escape(message[:1].upper() + message[1:]))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", text))
