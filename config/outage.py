"""Lets a loop that keeps trying log each cause of its failure once, and not at every try."""

import logging
from collections import deque

# Several causes can take turns, such as one for each server. A cause that quotes a time is new
# at every try, so only so many are remembered.
REMEMBERED = 64


class Outage:
    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._causes: deque[str] = deque(maxlen=REMEMBERED)

    @property
    def ongoing(self) -> bool:
        return bool(self._causes)

    def report(self, cause: str, *, exc_info: bool = False) -> None:
        if cause not in self._causes:
            self._causes.append(cause)
            self._log.warning("%s", cause, exc_info=exc_info)

    def end(self, news: str | None = None) -> None:
        """Logs `news` if there was an outage. The next one's causes are logged anew."""
        if self.ongoing and news:
            self._log.info("%s", news)
        self._causes.clear()
