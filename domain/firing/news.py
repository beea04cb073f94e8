"""What a commit changed that bucket owners want to hear of at once.

News only makes things prompt. Owners also read the same facts from Postgres, in a sweep of 2,000
lanes of each state a second.
"""

from datetime import datetime

from msgspec import Struct

# The earliest due time of some new fires, and the lowest and highest of their buckets.
Hint = tuple[datetime, int, int]


class News(Struct, omit_defaults=True):
    origin: str = ""
    pending: dict[str, Hint] = {}
    heads: dict[str, Hint] = {}
    leased: dict[str, int] = {}  # by lane: more, or fewer, fires are leased
    ended: dict[str, int] = {}  # by lane: attempts that ended
    roster_changed: bool = False
    troubles: list[str] = []  # sent alone, with each heartbeat, while the origin has any
    limits: list[tuple[str, str]] = []  # tenant and name: put or deleted
    lifted: list[tuple[str, str]] = []  # tenant and task: no longer held

    def hint(self, lane: str, due_at: datetime, bucket: int, *, head: bool = False) -> None:
        hints = self.heads if head else self.pending
        known = hints.get(lane)
        if known is None:
            hints[lane] = (due_at, bucket, bucket)
        elif due_at < known[0] or not known[1] <= bucket <= known[2]:
            hints[lane] = (min(due_at, known[0]), min(bucket, known[1]), max(bucket, known[2]))

    def count_leased(self, lane: str, change: int) -> None:
        self.leased[lane] = self.leased.get(lane, 0) + change

    def __bool__(self) -> bool:
        of_fires = self.pending or self.heads or self.leased or self.ended
        return bool(of_fires or self.roster_changed or self.limits or self.lifted)
