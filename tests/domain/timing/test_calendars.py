import random
from datetime import UTC, datetime, timedelta

import pytest

from tickwheel.domain.schedule import Schedule, normalise
from tickwheel.domain.timing.calendars import calendar_of, one_off_time, preview

at = datetime.fromisoformat
NOW = at("2027-01-01T00:00Z")
NEW_YORK = "America/New_York"
SECOND = timedelta(seconds=1)
JOBS = [f"job-{n}" for n in range(200)]


def fires(most, after=NOW, **fields):
    times = preview(normalise(Schedule(**fields)), after, most)
    assert all(time.tzinfo is UTC for time in times)
    return [time.strftime("%m-%d %H:%M") for time in times]


def calendar(anchor=NOW, job=None, **fields):
    return calendar_of(normalise(Schedule(**fields)), anchor, job)


def test_a_one_off_is_due_now_after_its_delay_or_at_its_time():
    assert one_off_time(Schedule(), NOW) == NOW
    assert one_off_time(Schedule(delay="15m"), NOW) == at("2027-01-01T00:15Z")
    assert one_off_time(Schedule(run_at="2020-01-01T00:00Z"), NOW) == at("2020-01-01T00:00Z")


def test_the_preview_of_a_past_one_off_is_now():
    assert fires(5, run_at="2020-06-01T12:00Z") == ["01-01 00:00"]


def test_every_starts_one_interval_after_the_anchor():
    assert fires(2, every="90m") == ["01-01 01:30", "01-01 03:00"]
    assert calendar(every="90m").next_after(NOW - timedelta(days=9)) == at("2027-01-01T01:30Z")


def test_a_past_start_only_places_the_interval():
    assert fires(9, every="1h", start_at="2020-01-01T00:20Z", count=2) == [
        "01-01 00:20",
        "01-01 01:20",
    ]


@pytest.mark.parametrize("rule", [{"cron": "0 * * * *"}, {"every": "1h"}])
def test_start_and_end_are_included(rule):
    bounds = {"start_at": "2027-02-01T05:00Z", "end_at": "2027-02-01T07:00Z"}
    assert fires(9, **rule, **bounds) == ["02-01 05:00", "02-01 06:00", "02-01 07:00"]


def test_a_cron_answers_for_times_before_its_anchor():
    assert calendar(cron="@daily").next_after(at("2020-05-05T05:00Z")) == at("2020-05-06T00:00Z")


def test_months_return_to_their_day_after_a_short_month():
    expected = ["02-28 09:00", "03-31 09:00", "04-30 09:00", "05-31 09:00"]
    assert fires(4, at("2027-01-31T09:00Z"), every="1mo") == expected
    assert fires(4, at("2027-02-01T00:00Z"), every="1mo", start_at="2027-01-31T09:00Z") == expected


def test_a_yearly_leap_day_returns_in_leap_years():
    days = [time[:5] for time in fires(5, every="1y", start_at="2028-02-29T00:00Z")]
    assert days == ["02-29", "02-28", "02-28", "02-28", "02-29"]


def test_months_count_in_the_local_calendar():
    times = fires(3, every="1mo", start_at="2027-01-31 23:00", timezone=NEW_YORK)
    assert times == ["02-01 04:00", "03-01 04:00", "04-01 03:00"]


def test_a_day_keeps_the_local_time_and_24_hours_do_not():
    start = {"start_at": "2027-03-13 09:00", "timezone": NEW_YORK}
    assert fires(2, every="1d", **start) == ["03-13 14:00", "03-14 13:00"]
    assert fires(2, every="24h", **start) == ["03-13 14:00", "03-14 14:00"]


@pytest.mark.parametrize(
    ("start_at", "times"),
    [
        ("2027-03-13 02:30", ["03-13 07:30", "03-14 07:00", "03-15 06:30"]),
        ("2027-03-14 02:30", ["03-14 07:00", "03-15 06:30", "03-16 06:30"]),
        ("2027-11-06 01:30", ["11-06 05:30", "11-07 05:30", "11-08 06:30"]),
        ("2027-11-07 01:30-05:00", ["11-07 06:30", "11-08 06:30", "11-09 06:30"]),
    ],
    ids=["into a gap", "from a gap", "into a repeated hour", "from a second pass"],
)
def test_days_keep_the_typed_time_around_clock_changes(start_at, times):
    assert fires(3, every="1d", start_at=start_at, timezone=NEW_YORK) == times


@pytest.mark.parametrize("every", ["1d", "24h"])
def test_occurrences_are_rounded_up_to_milliseconds(every):
    first = calendar(at("2027-01-01T00:00:00.000001Z"), every=every).first()
    assert first == at("2027-01-02T00:00:00.001Z")


@pytest.mark.parametrize("rule", [{"cron": "@daily"}, {"cron": "* * * * *"}, {"every": "100y"}])
def test_the_ends_of_time_are_harmless(rule):
    times = calendar(job="job", jitter="1h", timezone=NEW_YORK, **rule)
    assert times.next_after(datetime.min.replace(tzinfo=UTC)).year >= 1970
    assert times.next_after(at("9001-01-01T01:00Z")) is None
    assert times.next_after(datetime.max.replace(tzinfo=UTC)) is None


def test_jitter_is_a_fixed_offset_that_spreads_jobs():
    offsets = []
    for job in JOBS:
        hourly = calendar(job=job, cron="@hourly", jitter="10m")
        assert hourly.next_after(hourly.first()) - hourly.first() == timedelta(hours=1)
        offsets.append(hourly.first() - at("2027-01-01T01:00Z"))
    assert {offset // timedelta(minutes=1) for offset in offsets} == set(range(10))
    assert not any(offset.microseconds % 1000 for offset in offsets)


def test_a_jobs_offset_is_the_same_in_every_process_and_release():
    assert calendar(job="job", cron="@hourly", jitter="10m").first() == at(
        "2027-01-01T01:01:09.435Z"
    )


def test_jitter_brings_back_no_occurrence_from_before_the_anchor():
    for job in JOBS:
        first = calendar(NOW + SECOND, job, cron="@hourly", jitter="10m").first()
        assert first >= at("2027-01-01T01:00Z")


def test_jitter_drops_no_occurrence_at_the_end():
    hourly = calendar(job="job", cron="@hourly", jitter="10m", end_at="2027-01-01T01:00Z")
    assert hourly.first() > at("2027-01-01T01:00Z")
    assert hourly.next_after(hourly.first()) is None


@pytest.mark.parametrize("anchor", ["2027-03-14T06:00Z", "2027-11-07T05:00Z"])
@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize(
    "rule",
    [
        {"cron": "*/20 * * * * *"},
        {"cron": "*/20 0,30 1-3 * * *"},
        {"cron": "*/15 1,2 * * 0"},
        {"cron": "30 2 L * 0#2"},
        {"cron": "0 0 29 2 *"},
        {"cron": "0 * * * *", "end_at": "2027-11-09T00:00Z"},
        {"every": "37s250ms"},
        {"every": "1d", "start_at": "2027-03-01 02:30"},
        {"every": "1mo", "start_at": "2027-01-31 01:30", "end_at": "2031-01-01 00:00"},
    ],
    ids=str,
)
def test_span_agrees_with_stepping(rule, job, anchor):
    rng = random.Random(1)
    times = calendar(at(anchor), job, timezone=NEW_YORK, jitter="45m", **rule)
    steps = [times.first()]
    while len(steps) < (20 if "29" in str(rule) else 400) and (step := times.next_after(steps[-1])):
        steps.append(step)
    for _ in range(15):
        low, high = sorted(rng.choices(range(len(steps)), k=2))
        first, count, most = steps[low], high - low + 1, rng.randint(1, 50)
        following = times.next_after(steps[high]) or at("9999-01-01T00:00Z")
        for until in (steps[high], following - timedelta(microseconds=1)):
            assert times.span(first, until) == (count, steps[high])
            counted = min(count, most)
            assert times.span(first, until, most) == (counted, steps[low + counted - 1])


@pytest.mark.parametrize("rule", [{"cron": "* * * * * *"}, {"every": "1s"}])
def test_span_counts_ten_years_of_seconds(rule):
    times = calendar(timezone=NEW_YORK, **rule)
    until = at("2037-01-01T00:00Z")
    assert times.span(NOW + SECOND, until) == ((until - NOW) // SECOND, until)
    assert times.span(NOW + SECOND, until, 10**8) == (10**8, NOW + 10**8 * SECOND)
