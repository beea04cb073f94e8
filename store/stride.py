"""How much work goes into one batch. A batch that times out must not be repeated as it is."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .database import TIMEOUT, TooSlow

log = logging.getLogger(__name__)


class Stride:
    def __init__(self, work: str, most: int) -> None:
        self.size = most
        self._work = work
        self._most = most

    @contextmanager
    def taking(self, size: int) -> Iterator[None]:
        """Wraps a batch. After a timeout the next are smaller, and grow while they are quick."""
        began = time.monotonic()
        try:
            yield
        except TooSlow as error:
            self.size = max(1, min(self.size, size) // 4)
            log.warning(
                "a batch of %d %s timed out, so the next has %d at most: %s",
                *(size, self._work, self.size, error.detail),
            )
            raise
        if time.monotonic() - began < TIMEOUT / 8:
            self.size = min(self._most, max(self.size, size * 2))
