"""Logs on stderr, as text for people or as JSON lines. Fields given as `extra` are shown.

Messages carry users' text. In both formats, only a record can start a line, and no control
character reaches the terminal.
"""

import json
import logging
import re
import traceback
from collections.abc import Collection
from datetime import UTC, datetime

from ..domain.text.printable import printable
from .settings import Settings

# In a worker every record has these, which are None outside a run.
RUN_IDS = ("job_id", "fire_id")

# `color_message` is uvicorn's copy of a message, with terminal escapes.
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_NEEDS_NO_QUOTES = re.compile(r'[^\s"=]+')
_CONTINUATION = "\n    | "
# Characters of one exception's message, which may quote a whole payload or response.
_LONGEST_PART = 16 * 1024


def configure_logging(settings: Settings) -> None:
    """Replaces the root logger's handlers."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if settings.log_format == "json" else TextFormatter())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)


class TextFormatter(logging.Formatter):
    def __init__(self, hidden: Collection[str] = ()) -> None:
        """`hidden` are fields to leave out."""
        super().__init__()
        self._hidden = hidden

    def format(self, record: logging.LogRecord) -> str:
        headline, *rest = record.getMessage().rstrip("\n").split("\n")
        source = "" if record.name.partition(".")[0] == "tickwheel" else f"{record.name}: "
        fields = "".join(
            f" {name}={_word(value)}"
            for name, value in _extra(record).items()
            if name not in self._hidden
        )
        lines = [f"{_time(record)} {record.levelname:<7} {source}{headline}{fields}", *rest]
        if record.exc_info:
            lines += _traceback(record).split("\n")
        if record.stack_info:
            lines += record.stack_info.split("\n")
        return _CONTINUATION.join(map(printable, lines))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = _traceback(record)
        if record.stack_info:
            line["stack"] = record.stack_info
        for name, value in _extra(record).items():
            line.setdefault(name, value)
        try:
            return json.dumps(line, default=str, allow_nan=False)
        except (TypeError, ValueError):
            return json.dumps({name: str(value) for name, value in line.items()})


def _traceback(record: logging.LogRecord) -> str:
    assert record.exc_info
    half = _LONGEST_PART // 2
    return "".join(
        part if len(part) <= _LONGEST_PART else f"{part[:half]} … {part[-half:]}"
        for part in traceback.format_exception(*record.exc_info)
    ).removesuffix("\n")


def _time(record: logging.LogRecord) -> str:
    time = datetime.fromtimestamp(record.created, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _extra(record: logging.LogRecord) -> dict[str, object]:
    return {
        name: value
        for name, value in vars(record).items()
        if name not in _NOT_EXTRA and not (value is None and name in RUN_IDS)
    }


def _word(value: object) -> str:
    text = str(value)
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else json.dumps(text, ensure_ascii=False)
