"""How much work goes into one batch. A batch that times out must not be repeated as it is."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .database import TIMEOUT, TooSlow

log = logging.getLogger(__name__)

# Seconds after a timeout before batches grow again.
CAUTION = 60.0


class Stride:
    def __init__(self, work: str, most: int) -> None:
        self.size = most
        self._work = work
        self._most = most
        self._timed_out = -math.inf

    @contextmanager
    def taking(self, size: int) -> Iterator[None]:
        """Wraps a batch. After a timeout the next are smaller. Later, quick ones grow."""
        began = time.monotonic()
        try:
            yield
        except TooSlow as error:
            self.size = max(1, min(self.size, size) // 4)
            self._timed_out = time.monotonic()
            log.warning(
                "a batch of %d %s timed out, so the next has %d at most: %s",
                *(size, self._work, self.size, error.detail),
            )
            raise
        if time.monotonic() - began < TIMEOUT / 8 and began - self._timed_out >= CAUTION:
            self.size = min(self._most, max(self.size, size * 2))
