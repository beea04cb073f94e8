"""What the endings of jobs mean for the jobs that follow them: more waiting, a fire, or a skip."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct

from ..ids import bucket_of
from ..models import When
from .endings import Ending
from .fires import NewFire, start_by
from .turns import takes_turns, waiting_state

Conclusion = Literal["SUCCEEDED", "CANCELLED", "FAILED"]

_GRAVITY: dict[Conclusion, int] = {"SUCCEEDED": 0, "CANCELLED": 1, "FAILED": 2}


class Ended(NamedTuple):
    status: Conclusion
    at: datetime


class Link(NamedTuple):
    job_id: str
    follower_id: str


class Follower(Struct, gc=False):
    """A job that waits for `awaited` more others. It has no fire of its own until then."""

    job_id: str
    condition: When
    awaited: int
    worst: Conclusion  # of the endings so far
    culprit: str | None  # the first job that ended so
    not_before: datetime
    lane: str
    paused: bool
    deadline: timedelta | None
    overlap: str
    followed: bool
    has_fires: bool  # it was triggered, and so ends only after that fire

    @property
    def runs(self) -> bool:
        """Once nothing is awaited."""
        return self.condition == "finished" or self.condition.upper() == self.worst

    @property
    def skipped_as(self) -> Conclusion:
        return "FAILED" if self.worst == "FAILED" else "CANCELLED"

    @property
    def time(self) -> datetime:
        """An even microsecond, since triggers take the odd ones."""
        return self.not_before + timedelta(microseconds=self.not_before.microsecond & 1)

    def count(self, job_id: str, ended: Ended) -> None:
        self.awaited -= 1
        self.not_before = max(self.not_before, ended.at)
        if _GRAVITY[ended.status] > _GRAVITY[self.worst]:
            self.worst, self.culprit = ended.status, job_id

    def fire(self) -> NewFire:
        """It is scheduled for when it became free, so lateness and `deadline` count from then."""
        at = self.time
        return NewFire(
            self.job_id, at, at, self.lane, bucket_of(self.job_id),
            waiting_state(paused=self.paused),
            start_by=start_by(at, self.deadline), may_take_turns=takes_turns(self.overlap),
        )  # fmt: skip

    def skip(self) -> Ending:
        if self.condition == "failed":
            why = "none of the jobs that it follows failed"
        else:
            how = "failed" if self.worst == "FAILED" else "was cancelled"
            why = f"it follows the job {self.culprit}, which {how}"
        return Ending(
            self.job_id, self.time, None, "SKIPPED",
            error=why, error_code="after", ends_as=self.skipped_as,
        )  # fmt: skip


class Countdown:
    """Counts endings off their followers. One that is skipped ends too, and is counted in turn."""

    def __init__(self, endings: Mapping[str, Ended], now: datetime) -> None:
        self.counted: set[Link] = set()
        self.followers: dict[str, Follower] = {}  # those that have counted something
        self._endings = dict(endings)
        self._now = now

    def count(self, links: Iterable[tuple[str, Follower]]) -> None:
        """Each is a job, and a follower as it is stored. Those to jobs that go on are left."""
        behind: defaultdict[str, list[Follower]] = defaultdict(list)
        for job_id, follower in links:
            behind[job_id].append(follower)
        ended = [job_id for job_id in behind if job_id in self._endings]
        for job_id in ended:  # it grows meanwhile
            for stored in behind.pop(job_id, ()):
                if (link := Link(job_id, stored.job_id)) in self.counted:
                    continue
                self.counted.add(link)
                follower = self.followers.setdefault(stored.job_id, stored)
                follower.count(job_id, self._endings[job_id])
                if _ends_unrun(follower):
                    self._endings[follower.job_id] = Ended(follower.skipped_as, self._now)
                    ended.append(follower.job_id)

    def passing_it_on(self) -> list[str]:
        """The followers that end by being skipped, and have followers of their own."""
        return [f.job_id for f in self.followers.values() if f.followed and _ends_unrun(f)]


def _ends_unrun(follower: Follower) -> bool:
    return not (follower.awaited or follower.runs or follower.has_fires)
