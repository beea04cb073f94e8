"""How much work goes into one batch. A batch that times out must not be repeated as it is."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .database import TIMEOUT, TooSlow

log = logging.getLogger(__name__)

# Seconds for which batches stay small once they have grown back and timed out again. One run of
# timeouts alone is more likely an outage, after which there is much to catch up on.
CAUTION = 30.0


class Stride:
    def __init__(self, work: str, most: int) -> None:
        self.size = most
        self._work = work
        self._most = most
        self._timed_out = self._cautious_until = -math.inf
        self._has_grown = False

    @contextmanager
    def taking(self, size: int) -> Iterator[None]:
        """Wraps a batch. After a timeout the next are smaller, and quick ones grow again."""
        began = time.monotonic()
        try:
            yield
        except TooSlow as error:
            self.size, now = max(1, min(self.size, size) // 4), time.monotonic()
            if self._has_grown and began - self._timed_out < CAUTION:
                self._cautious_until = now + CAUTION
            self._timed_out, self._has_grown = now, False
            log.warning(
                "a batch of %d %s timed out, so the next has %d at most: %s",
                *(size, self._work, self.size, error.detail),
            )
            raise
        quick = time.monotonic() - began < TIMEOUT / 8
        if quick and began >= self._cautious_until and self.size < min(self._most, size * 2):
            self.size, self._has_grown = min(self._most, size * 2), True
