"""What keeps a node from delivering or recording due fires, for its log, metrics and status."""

import logging
import math
import time
from typing import Literal, get_args

log = logging.getLogger(__name__)

Cause = Literal["queue_missing", "queue_refuses", "not_pulled", "too_large", "postgres_refuses"]
CAUSES: tuple[Cause, ...] = get_args(Cause)

# Seconds before the log repeats a trouble that goes on, or that comes and goes.
REMINDER = 60.0


class Troubles:
    def __init__(self) -> None:
        self._known: dict[Cause, tuple[str, float]] = {}  # why, and until when
        self._logged: dict[str, float] = {}

    def report(self, cause: Cause, why: str, lasts: float = math.inf) -> None:
        """Every tenant can read `why`, so it names no job or task."""
        now = time.monotonic()
        self._known[cause] = why, now + lasts
        self._logged = {text: at for text, at in self._logged.items() if now - at < REMINDER}
        if why not in self._logged:
            self._logged[why] = now
            log.error("fires are held up: %s", why)

    def end(self, cause: Cause) -> None:
        self._known.pop(cause, None)

    def current(self) -> dict[Cause, str]:
        now = time.monotonic()
        return {cause: why for cause, (why, until) in self._known.items() if until > now}
