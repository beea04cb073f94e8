"""What a commit changed that bucket owners and waiting callers want to hear of at once.

News only makes things prompt. Owners also read the same facts from Postgres, about every second.
"""

from datetime import datetime
from itertools import islice
from typing import TypeVar

from msgspec import Struct, structs

T = TypeVar("T")


class News(Struct, omit_defaults=True):
    origin: str = ""
    # These six are by lane.
    pending: dict[str, datetime] = {}  # the earliest due time of some new fires
    heads: dict[str, datetime] = {}
    leased: dict[str, int] = {}  # more, or fewer, fires are leased
    ended: dict[str, int] = {}  # attempts that ended
    timeouts: dict[str, int] = {}  # those among them that ran into their timeout
    started: dict[str, int] = {}  # attempts that began, only where payloads are large
    roster_changed: bool = False
    troubles: list[str] = []  # sent alone, with each heartbeat, while the origin has any
    limits: list[tuple[str, str]] = []  # tenant and name: put or deleted
    lifted: list[tuple[str, str]] = []  # tenant and task: no longer held
    endings: list[str] = []  # tenants whose followers have an ending to count
    finished: list[str] = []  # the ids of jobs that may have finished, or are gone

    def hint(self, lane: str, due_at: datetime, *, head: bool = False) -> None:
        hints = self.heads if head else self.pending
        if (known := hints.get(lane)) is None or due_at < known:
            hints[lane] = due_at

    def count_leased(self, lane: str, change: int) -> None:
        self.leased[lane] = self.leased.get(lane, 0) + change

    def halves(self) -> "list[News]":
        """The same in two messages, or none if there is only one lane to tell of."""
        if half := len(self.finished) // 2:
            rest = News(self.origin, finished=self.finished[half:])
            return [structs.replace(self, finished=self.finished[:half]), rest]
        lanes = {**self.pending, **self.heads, **self.leased, **self.ended, **self.started}
        first = set(islice(lanes, len(lanes) // 2))
        return [self._of(first), self._of(lanes.keys() - first)] if first else []

    def _of(self, lanes: set[str]) -> "News":
        def part(by_lane: dict[str, T]) -> dict[str, T]:
            return {lane: value for lane, value in by_lane.items() if lane in lanes}

        return structs.replace(
            self,
            pending=part(self.pending),
            heads=part(self.heads),
            leased=part(self.leased),
            ended=part(self.ended),
            timeouts=part(self.timeouts),
            started=part(self.started),
        )

    def __bool__(self) -> bool:
        of_fires = self.pending or self.heads or self.leased or self.ended or self.started
        of_jobs = self.endings or self.finished
        return bool(of_fires or of_jobs or self.roster_changed or self.limits or self.lifted)
