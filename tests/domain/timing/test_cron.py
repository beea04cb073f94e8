import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickwheel.domain.problems import Invalid
from tickwheel.domain.timing.cron import parse_cron
from tickwheel.domain.timing.zones import zone

MINUTE = timedelta(minutes=1)
NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)
CLOCK_CHANGES = [
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("Europe/Dublin", "2027-03-28"),
    ("Europe/Dublin", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-03"),
    ("Australia/Lord_Howe", "2027-10-02"),
    ("America/Santiago", "2027-04-04"),
    ("America/Santiago", "2027-09-05"),
    ("Antarctica/Troll", "2027-03-28"),
    ("Antarctica/Troll", "2027-10-31"),
    ("Pacific/Chatham", "2027-04-03"),
    ("America/Nuuk", "2027-03-28"),
    ("Pacific/Apia", "2011-12-30"),
]


def fires(expression, count, form="%Y-%m-%d"):
    cron, time, times = parse_cron(expression, zone("UTC")), NEW_YEAR, []
    for _ in range(count):
        time = cron.next_after(time)
        times.append(time.strftime(form))
    return times


def random_field(rng, low, high, stars):
    """A field's text and the values that it matches."""
    first, last = sorted(rng.choices(range(low, high + 1), k=2))
    step = rng.randint(2, 6)
    listed = {rng.randint(low, min(low + 3, high)), rng.choice([first, high])}
    return rng.choice(
        [
            *[("*", range(low, high + 1))] * stars,
            (f"*/{step}", range(low, high + 1, step)),
            (f"{first}-{last}", range(first, last + 1)),
            (f"{first}-{last}/{step}", range(first, last + 1, step)),
            *[(",".join(map(str, listed)), listed)] * 2,
        ]
    )


def watch_the_clock(ticks, minute, hour, day, weekday):
    """What a daemon does that looks at the wall clock once a minute."""
    either_day = not day[0].startswith("*") and not weekday[0].startswith("*")
    fixed_time = not minute[0].startswith("*") and not hour[0].startswith("*")

    def matches(wall):
        if wall.minute not in minute[1] or wall.hour not in hour[1]:
            return False
        days = (wall.day in day[1], wall.isoweekday() % 7 in weekday[1])
        return any(days) if either_day else all(days)

    handled = ticks[0][1] - MINUTE
    for instant, wall in ticks:
        due = not fixed_time and matches(wall)
        while fixed_time and handled < wall:
            handled += MINUTE
            due = due or matches(handled)
        if due:
            yield instant


@pytest.mark.parametrize(("name", "day"), CLOCK_CHANGES)
def test_agrees_with_watching_the_clock_through_a_change(name, day):
    rng, tz = random.Random(name + day), zone(name)
    start = datetime.fromisoformat(day + "T00:00Z") - timedelta(days=1)
    instants = [start + n * MINUTE for n in range(3 * 1440)]
    ticks = [(instant, instant.astimezone(tz).replace(tzinfo=None)) for instant in instants]
    [change] = [now[0] for last, now in pairwise(ticks) if now[1] - last[1] != MINUTE]

    for _ in range(60):
        minute, hour = random_field(rng, 0, 59, 1), random_field(rng, 0, 23, 1)
        days, weekday = random_field(rng, 1, 31, 12), random_field(rng, 0, 6, 12)
        expression = f"{minute[0]} {hour[0]} {days[0]} * {weekday[0]}"
        cron = parse_cron(expression, tz)
        expected = list(watch_the_clock(ticks, minute, hour, days, weekday))

        near = [change + timedelta(seconds=rng.uniform(-9000, 9000)) for _ in range(10)]
        for after in [start, change - timedelta(seconds=1), change, *near, *expected[:-1:7]]:
            passed = bisect_right(expected, after)
            if passed < len(expected):
                assert cron.next_after(after) == expected[passed], (expression, after)
            else:
                assert cron.next_after(after) > instants[-1], (expression, after)
            if passed:
                first = rng.randrange(passed)
                span = cron.span(expected[first], after, None)
                assert span == (passed - first, expected[passed - 1]), (expression, after)


@pytest.mark.parametrize(
    ("expression", "times"),
    [
        ("0 9-9 * * *", ["01 09:00:00", "02 09:00:00"]),
        ("0 22-4/3 * * *", ["01 01:00:00", "01 04:00:00", "01 22:00:00", "02 01:00:00"]),
        ("10 20 3 * * *", ["01 03:20:10", "02 03:20:10"]),
        ("*/60 */24 * * *", ["02 00:00:00", "03 00:00:00"]),
        ("@HOURLY", ["01 01:00:00", "01 02:00:00"]),
    ],
)
def test_times_of_day(expression, times):
    assert fires(expression, len(times), "%d %H:%M:%S") == times


@pytest.mark.parametrize(
    ("days", "dates"),
    [
        ("*/2 * 1", "01-11 01-25 02-01"),
        ("1-31/2 * 1", "01-03 01-04 01-05"),
        ("? * sat-sun", "01-02 01-03 01-09"),
        ("* * FRI-MON/2", "01-03 01-08 01-10"),
        ("* * 7-1", "01-03 01-04 01-10"),
        ("1 november-February ?", "02-01 11-01 12-01"),
        ("15,L * *", "01-15 01-31 02-15 02-28"),
        ("15W 4-8 *", "04-15 05-14 06-15 07-15 08-16"),
        ("1W 5 *", "05-03"),
        ("31W * *", "01-29 03-31 05-31"),
        ("LW * *", "01-29 02-26 03-31 04-30"),
        ("* * friL,mon#1,3", "01-04 01-06 01-13 01-20 01-27 01-29"),
        ("* * 7#5", "01-31 05-30 08-29"),
        ("30 2 1", "02-01 02-08"),
    ],
)
def test_days(days, dates):
    assert fires(f"0 0 {days}", len(dates.split()), "%m-%d") == dates.split()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("*/90 * * * *", "longer than the minute field.*use `every`"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 30W 2 *", "never fires"),
        ("0 24 * * *", "hour must be 0 to 23, not `24`"),
        ("0 0 * * MO", "weekday must be 0 to 7 or SUN to SAT"),
        ("0 0 * * L", "`L` alone is no weekday"),
        ("? 0 * * *", "minute has `\\?`"),
        ("0 0 0 * * * 2027", "five fields.*has 7"),
        ("@reboot", "service manager"),
        ("@fortnightly", "aliases are @yearly"),
        ("1," * 600 + "1 * * * *", "at most 1000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(expression, message):
    with pytest.raises(Invalid, match=message):
        parse_cron(expression, zone("UTC"))


def test_an_expression_whose_every_time_is_skipped_is_refused():
    second_sunday_of_march = "*/15 2 * 3 0#2"
    assert parse_cron(second_sunday_of_march, zone("Europe/Berlin")).next_after(NEW_YEAR)
    with pytest.raises(Invalid, match="clocks in America/New_York skip"):
        parse_cron(second_sunday_of_march, zone("America/New_York"))


PIECES = st.sampled_from([*"**012357,,-/#LW?", "31", "MON", "feb", "9" * 30, "\0", "²", "_"])
FIELDS = st.just("*") | st.lists(PIECES, min_size=1, max_size=3).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(FIELDS, min_size=3, max_size=3))
def test_any_day_fields_fire_or_are_refused(fields):
    try:
        cron = parse_cron("0 0 " + " ".join(fields), zone("Europe/Berlin"))
    except Invalid:
        return
    assert cron.next_after(NEW_YEAR) > NEW_YEAR
