"""Numbers, JSON and messages, written for a page."""

import re
from contextlib import suppress
from datetime import datetime

import msgspec
from markupsafe import Markup, escape

from ...domain.text.phrases import clock

# Indenting deeply nested JSON can make it a hundred times longer.
_MOST_INDENTED = 32 * 1024


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def status(name: str) -> str:
    return name.replace("_", " ").capitalize()


def clocks(time: datetime, timezone: str | None) -> str:
    """In that zone and in UTC."""
    return "\n".join(dict.fromkeys((clock(time, timezone), clock(time))))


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
