"""What happens when a recurring job's head falls due: which occurrences run, and what is next."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from ..models import CatchUp
from ..timing.calendars import Calendar
from ..timing.durations import format_duration
from ..timing.times import format_time

# An occurrence that could not be claimed for this long is missed, and `catchUp` decides.
GRACE = timedelta(seconds=60)

SkipReason = Literal["missed", "deadline", "overlap", "paused"]

_EXPLANATIONS: dict[SkipReason, str] = {
    "missed": f"not claimed within {format_duration(GRACE)}, and `catchUp` gives it up",
    "deadline": "could not start within the job's `deadline`",
    "overlap": "an earlier fire was running or awaiting a retry, and `overlap` is `skip`",
    "paused": "fell due while the job was paused",
}


class Skip(NamedTuple):
    """Consecutive occurrences that will not run."""

    reason: SkipReason
    first: datetime
    last: datetime
    occurrences: int = 1

    def explanation(self) -> str:
        error = _EXPLANATIONS[self.reason]
        if self.occurrences > 1:
            span = f"{format_time(self.first)} to {format_time(self.last)}"
            error = f"{self.occurrences:,} occurrences from {span}: {error}"
        return error


class Settlement(NamedTuple):
    skips: list[Skip]
    fires: list[tuple[datetime, datetime | None]]  # each with the time at which it is missed
    head: datetime | None
    remaining: int | None


def settle(
    calendar: Calendar,
    head: datetime,
    remaining: int | None,
    now: datetime,
    *,
    catch_up: CatchUp,
    deadline: timedelta | None,
    most: int,
) -> Settlement:
    """Deals with the occurrences from `head` to `now`, and gives at most `most` fires.

    `remaining` is what is left of the schedule's `count`. Skipped occurrences use it up too.
    """
    skips = []
    fires: list[tuple[datetime, datetime | None]] = []
    current: datetime | None = head

    def after(last: datetime, used: int) -> datetime | None:
        nonlocal remaining
        if remaining is not None:
            remaining -= used
        return None if remaining == 0 else calendar.next_after(last)

    if deadline is not None and head <= now - deadline:
        count, last = calendar.span(head, now - deadline, remaining)
        skips.append(Skip("deadline", head, last, count))
        current = after(last, count)

    if catch_up != "all" and current is not None and current <= now - GRACE:
        count, last = calendar.span(current, now - GRACE, remaining)
        if catch_up == "latest":
            count, last = calendar.span(current, last, count - 1) if count > 1 else (0, last)
        if count:
            skips.append(Skip("missed", current, last, count))
            current = after(last, count)

    while current is not None and current <= now and len(fires) < most:
        following = after(current, 1)
        # Under `latest`, a fire stops being the latest missed one when its successor is missed.
        missed_with = {"all": None, "none": current, "latest": following}[catch_up]
        fires.append((current, missed_with and missed_with + GRACE))
        current = following
    return Settlement(skips, fires, current, remaining)
