"""Reads runs as they finish."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import TypeAlias, TypeVar

from ..client.answers import Run
from ..client.errors import TickwheelError
from ..domain.timing.times import EARLIEST
from .output import note

T = TypeVar("T")

POLL_SECONDS = 0.5
# A run is stamped before it is committed, so one can appear behind a later one.
_OVERLAP = timedelta(seconds=5)

_Place: TypeAlias = tuple[datetime, int]


def polled(ask: Callable[[], T], pause: Callable[[float], None] = time.sleep) -> Iterator[T]:
    """For ever, its answers. An outage is waited out."""
    away = False
    while True:
        try:
            answer = ask()
        except TickwheelError as error:
            if error.code not in ("unreachable", "unavailable", "rate_quota"):
                raise
            if not away:
                note(f"Still trying: {error.detail}")
            away = True
        else:
            away = False
            yield answer
        pause(POLL_SECONDS)


class Tail:
    """Goes by the server's times alone, so this machine's clock does not matter."""

    def __init__(
        self, runs: Callable[..., Iterator[Run]], back: int = 0, since: datetime | None = None
    ) -> None:
        """`runs` is a client's method, with its filters. It begins `back` runs ago, or `since`."""
        self._runs = runs
        recent = [] if since else list(runs(start_time=EARLIEST, limit=back + 1))
        self._floor = _place(recent[back]) if len(recent) > back else (since or EARLIEST, -1)
        self._seen: set[_Place] = set()

    def polls(
        self, most: int | None = None, pause: Callable[[float], None] = time.sleep
    ) -> Iterator[list[Run]]:
        """For ever, the runs that are new, oldest first. An outage is waited out."""
        return polled(lambda: self._poll(most), pause)

    def _poll(self, most: int | None) -> list[Run]:
        found = list(self._runs(start_time=self._floor[0], limit=most))
        new = [run for run in found if _place(run) > self._floor and _place(run) not in self._seen]
        if not new:
            return []
        self._floor = max(self._floor, (_place(found[0])[0] - _OVERLAP, -1))
        if len(found) == most:
            if new[-1] is found[-1]:
                note("Runs finish faster than they can be shown, and some are left out.")
            self._floor = max(self._floor, _place(found[-1]))
        self._seen = {place for place in map(_place, found) if place > self._floor}
        return new[::-1]


def _place(run: Run) -> _Place:
    return run.finished_at or EARLIEST, int(run.run_id)
