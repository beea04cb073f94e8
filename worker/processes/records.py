"""Takes a child's log records to the worker, whose handlers and trackers treat them as its own.

Each is written to the line before the call that made it returns, so a kill loses none.
"""

import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

from ..run_logs import current_run
from .errors import LONGEST_TEXT, SCALARS, copy_of, error_of, plain
from .messages import Logged

log = logging.getLogger(__name__)


def levels() -> dict[str, int]:
    return {logger.name: logger.level for logger in _loggers() if logger.level or not logger.parent}


def set_levels(wanted: dict[str, int]) -> None:
    for name, level in wanted.items():
        logging.getLogger(name).setLevel(level)


class Forwarder:
    """Replaces `Logger.handle`, which comes before the `callHandlers` that trackers wrap."""

    def __init__(self, send: Callable[[Logged], None]) -> None:
        self._send = send
        self._twins: set[logging.Handler] | None = None
        pid, handle_here = os.getpid(), logging.Logger.handle

        def handle(logger: logging.Logger, record: logging.LogRecord) -> None:
            if os.getpid() != pid:  # the words of a fork would get mixed with ours
                handle_here(logger, record)
            elif not logger.disabled:
                self._forward(logger, record)

        logging.Logger.handle = handle  # type: ignore[method-assign,assignment]

    def note_handlers(self) -> None:
        """The worker has its own of those that exist now. Any later one is a task's."""
        self._twins = {handler for logger in _loggers() for handler in logger.handlers}

    def _forward(self, logger: logging.Logger, record: logging.LogRecord) -> None:
        attempt, _ = current_run.get() or (None, False)
        vars(record).setdefault("job_id", attempt and attempt.fire.job_id)
        vars(record).setdefault("fire_id", attempt and attempt.fire_id)
        self._send(Logged(attempt.fire.fence if attempt else None, _fields(record)))
        each: logging.Logger | None = logger
        while each and self._twins is not None:
            for handler in each.handlers:
                is_wanted = handler not in self._twins and record.levelno >= handler.level
                if is_wanted and logger.filter(record):
                    handler.handle(record)
            each = each.parent if each.propagate else None


def replay(fields: dict[str, Any]) -> None:
    try:
        if copy := fields.pop("exc_info"):
            error = error_of(copy)
            fields["exc_info"] = type(error), error, error.__traceback__
        record = logging.makeLogRecord(fields)
        logging.getLogger(record.name).handle(record)
    except Exception:
        log.exception("A filter or a handler failed on a record of a child process")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    special = ("msg", "args", "exc_info")
    fields = {name: plain(value) for name, value in vars(record).items() if name not in special}
    _, error, entry = record.exc_info or (None, None, None)
    fields["exc_info"] = None if error is None else copy_of(error, entry, set())
    arguments = record.args or ()
    # Trackers group by the format, so it is kept where the worker can fill it in alike.
    if isinstance(arguments, tuple) and all(map(_is_simple, arguments)):
        return fields | {"msg": plain(record.msg), "args": arguments}
    try:
        return fields | {"msg": plain(record.getMessage()), "args": ()}
    except Exception:  # the worker's handler reports the mistake
        return fields | {"msg": plain(record.msg), "args": plain(arguments)}


def _is_simple(value: object) -> bool:
    return len(value) <= LONGEST_TEXT if type(value) is str else type(value) in SCALARS


def _loggers() -> Iterator[logging.Logger]:
    yield logging.root
    for logger in logging.root.manager.loggerDict.copy().values():
        if isinstance(logger, logging.Logger):
            yield logger
