import random
from datetime import UTC, datetime, timedelta

import pytest

from tickwheel.domain.firing.settling import GRACE, settle
from tickwheel.domain.schedule import Schedule
from tickwheel.domain.timing.calendars import calendar_of

ANCHOR = datetime(2027, 3, 13, 12, tzinfo=UTC)
SCHEDULES = [
    Schedule(every="7s"),
    Schedule(every="10m", jitter="3m"),
    Schedule(cron="*/20 * * * * *"),
    Schedule(cron="30 * * * *", timezone="America/New_York"),
    Schedule(cron="* * * * *", end_at="2027-03-13T12:30:00Z"),
]


def one_by_one(calendar, head, remaining, now, catch_up, deadline):
    """Each due occurrence with its fate, and the next one."""
    due = []
    while head is not None and head <= now and len(due) != remaining:
        due.append(head)
        head = calendar.next_after(head)
    fates = {at: "deadline" if deadline and at <= now - deadline else "runs" for at in due}
    missed = [at for at in due if fates[at] == "runs" and at <= now - GRACE]
    fates |= dict.fromkeys({"all": [], "latest": missed[:-1], "none": missed}[catch_up], "missed")
    return fates, None if len(due) == remaining else head


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_going_through_the_occurrences_one_by_one(seed):
    dice = random.Random(seed)
    for _ in range(100):
        calendar = calendar_of(dice.choice(SCHEDULES), ANCHOR, "job")
        head = calendar.first()
        now = head + timedelta(seconds=dice.choice([0, 59, 60, dice.uniform(0, 9000)]))
        remaining = dice.choice([None, 1, 2, 50])
        catch_up = dice.choice(["latest", "all", "none"])
        deadline = dice.choice([None, timedelta(seconds=30), timedelta(minutes=20)])

        settled = settle(
            calendar, head, remaining, now, catch_up=catch_up, deadline=deadline, most=10**6
        )

        fates, following = one_by_one(calendar, head, remaining, now, catch_up, deadline)
        assert [at for at, _ in settled.fires] == [at for at in fates if fates[at] == "runs"]
        assert settled.skips == [
            (reason, times[0], times[-1], len(times))
            for reason in ("deadline", "missed")
            if (times := [at for at in fates if fates[at] == reason])
        ]
        assert settled.head == following
        assert settled.remaining == (remaining and remaining - len(fates))


def test_what_does_not_fit_stays_behind_the_head():
    calendar = calendar_of(Schedule(every="1s"), ANCHOR)
    now = ANCHOR + timedelta(weeks=2)

    settled = settle(calendar, calendar.first(), 9, now, catch_up="all", deadline=None, most=3)

    assert (len(settled.fires), settled.skips, settled.remaining) == (3, [], 6)
    assert settled.head == ANCHOR + timedelta(seconds=4)
