"""A worker's logging beside Django's `LOGGING`."""

import logging

from ..config.logs import configure_logging
from ..config.settings import Settings


def start_logging(settings: Settings) -> None:
    """Unless the root logger has a handler, prints what no other logger has one for."""
    # Ours are made before Django is set up, so `disable_existing_loggers` would silence them all.
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.partition(".")[0] == "tickwheel" and isinstance(logger, logging.Logger):
            logger.disabled = False
    if not logging.root.handlers:
        configure_logging(settings)
        logging.root.handlers[0].addFilter(_has_no_other_handler)


def _has_no_other_handler(record: logging.LogRecord) -> bool:
    logger = logging.getLogger(record.name)
    while logger.parent is not None:
        if not all(isinstance(handler, logging.NullHandler) for handler in logger.handlers):
            return False
        logger = logger.parent
    return True
