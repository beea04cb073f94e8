"""Gives log records the ids of the run that made them, and keeps a run's log if that is wanted.

It wraps `Logger.callHandlers`, which every record passes on its way to any handler. A record
factory cannot do this, since `extra={"job_id": ...}` raises if the record has that field already.
A handler would miss loggers that do not propagate, and make `basicConfig` do nothing.
"""

import logging
from contextvars import ContextVar
from functools import cache, wraps

from ..config.logs import RUN_IDS, TextFormatter
from ..domain.firing.attempt import Attempt

# The attempt that this code is part of, and whether its log is kept.
current_run: ContextVar[tuple[Attempt, bool] | None] = ContextVar("tickwheel_run", default=None)

_FORMATTER = TextFormatter(hidden=RUN_IDS)


@cache
def watch_logging() -> None:
    """For the rest of the process, so that a format which names the ids goes on working."""
    call_handlers = logging.Logger.callHandlers

    @wraps(call_handlers)
    def with_run(logger: logging.Logger, record: logging.LogRecord) -> None:
        attempt, keep = current_run.get() or (None, False)
        fields = vars(record)
        fields.setdefault("job_id", attempt and attempt.fire.job_id)
        fields.setdefault("fire_id", attempt and attempt.fire_id)
        try:
            call_handlers(logger, record)
        finally:
            # After the handlers, whose filters may have taken secrets out of the record.
            if attempt and keep and not str(record.name).startswith("tickwheel."):
                attempt.open_notes().add_log(_line(record))

    logging.Logger.callHandlers = with_run  # type: ignore[method-assign,assignment]


def _line(record: logging.LogRecord) -> str:
    try:
        return _FORMATTER.format(record) + "\n"
    except Exception as error:
        where = f"{record.filename}:{record.lineno}"
        return f"The record logged at {where} cannot be formatted: {type(error).__name__}\n"
