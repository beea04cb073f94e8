"""What takes the place of a recurring job's head once it is due: fires, skips and a successor."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from ..models import CatchUp
from ..timing.calendars import Calendar
from .fires import NewFire, start_by
from .settling import Skip, settle
from .turns import FireState, skips_while_busy, takes_turns

# With `catchUp: all`, a job's further occurrences stay behind its head while this many wait.
MOST_WAITING = 1000

_SOON = timedelta(seconds=1)
_LONGEST_REST = timedelta(minutes=1)


class DueHead(Struct, gc=False):
    job_id: str
    scheduled_for: datetime
    due_at: datetime
    remaining: int | None
    bucket: int
    lane: str
    schedule: str  # JSON
    anchor: datetime
    catch_up: CatchUp
    overlap: str
    deadline: timedelta | None
    now: datetime


class OtherFires(NamedTuple):
    waiting: int = 0  # occurrences that have had no attempt
    busy: bool = False  # one runs, or awaits a retry


class Succession(NamedTuple):
    skips: list[Skip]
    fires: list[NewFire]
    head: NewFire | None


def depends_on_other_fires(head: DueHead) -> bool:
    return head.catch_up == "all" or skips_while_busy(head.overlap)


def succeed(head: DueHead, calendar: Calendar, others: OtherFires, most: int) -> Succession:
    """Gives `most` fires at most. A new head that is due already stands for the rest."""
    room = MOST_WAITING - others.waiting if head.catch_up == "all" else most
    skips, due, following, remaining = settle(
        calendar,
        head.scheduled_for,
        head.remaining,
        head.now,
        catch_up=head.catch_up,
        deadline=head.deadline,
        most=min(room, most),
    )
    if due and others.busy and skips_while_busy(head.overlap):
        (first, _), (last, _) = due[0], due[-1]
        skips, due = [*skips, Skip("overlap", first, last, len(due))], []
    job_id, lane, bucket, deadline = head.job_id, head.lane, head.bucket, head.deadline
    serial = takes_turns(head.overlap)
    state: FireState = "held" if serial else "pending"
    fires = [
        NewFire(
            job_id, at, at, lane, bucket, state, "schedule", start_by(at, deadline), missed,
            may_take_turns=serial,
        )
        for at, missed in due
    ]  # fmt: skip
    if following is None:
        return Succession(skips, fires, None)
    due_at = head.now + _SOON if len(due) >= room and following <= head.now else following
    successor = NewFire(
        job_id, following, due_at, lane, bucket, "head", remaining=remaining, may_take_turns=serial
    )
    return Succession(skips, fires, successor)


def set_aside(head: DueHead) -> NewFire:
    """The same head, to be looked at again later: the longer it has waited, the more rarely."""
    again = head.now + min(max(head.now - head.scheduled_for, _SOON), _LONGEST_REST)
    return NewFire(
        head.job_id, head.scheduled_for, again, head.lane, head.bucket, "head",
        remaining=head.remaining,
    )  # fmt: skip
