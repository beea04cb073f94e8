"""Schedules as other schedulers write them: read as meant, refused by cause, or warned of."""

from calendar import monthrange
from datetime import UTC, date, datetime

import pytest
from msgspec import to_builtins

from tickwheel.domain.problems import Invalid
from tickwheel.domain.schedule import Schedule, normalise
from tickwheel.domain.text.schedule_warnings import schedule_warnings
from tickwheel.domain.text.schedule_words import in_words
from tickwheel.domain.timing import cron, zones
from tickwheel.domain.timing.calendars import preview

START = datetime(2027, 1, 1, tzinfo=UTC)


def written(given):
    return Schedule(cron=given) if isinstance(given, str) else Schedule(**given)


def days(expression, count):
    return [f"{time:%m-%d}" for time in preview(normalise(written(expression)), START, count)]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("cron(0 8 ? * 2-6 *)", "0 8 ? * MON-FRI"),
        ("cron(0/15 * * * ? *)", "0/15 * * * ?"),
        ("cron(15 10 ? * 6L *)", "15 10 ? * FRIL"),
        ("cron(0 8 ? * 3#2 *)", "0 8 ? * TUE#2"),
        ("Cron( 0 8 ? * 1,7,2/2 * )", "0 8 ? * SUN,SAT,MON/2"),
        ("cron(0 8 ? * L *)", "0 8 ? * SAT"),
        ("cron(30 0 2 ? * 1 *)", "30 0 2 ? * SUN"),
        ("0 0 9 ? * MON *", "0 0 9 ? * MON"),
        ("0 9 */100,1-7 * MON", "0 9 */31,1-7 * MON"),
        ("0\xa08 * * *", "0 8 * * *"),
        ("CRON_TZ=asia/tokyo 0 6 * * *", {"cron": "0 6 * * *", "timezone": "Asia/Tokyo"}),
        ("TZ=Asia/Tokyo\n@daily", {"cron": "@daily", "timezone": "Asia/Tokyo"}),
        ({"cron": "TZ=utc @daily", "timezone": "UTC"}, "@daily"),
        ("rate(5 minutes)", {"every": "5m"}),
        ({"cron": "rate(2 days)", "timezone": "Europe/Berlin"}, {"every": "48h"}),
        ({"every": "rate(1 hour)"}, {"every": "1h"}),
        ({"every": "5\xa0minutes"}, {"every": "5m"}),
        ({"cron": "@every 1h30m", "count": 2}, {"every": "1h30m", "count": 2}),
        ("at(2027-03-01T09:00:00)", {"runAt": "2027-03-01T09:00:00Z"}),
        (
            {"run_at": "at(2027-03-01T09:00)", "timezone": "Japan"},
            {"runAt": "2027-03-01T00:00:00Z"},
        ),
    ],
)
def test_is_stored_in_our_own_notation(given, stored):
    schedule = normalise(written(given))
    expected = {"cron": stored, "timezone": "UTC"} if isinstance(stored, str) else stored
    assert to_builtins(schedule) == expected
    assert normalise(schedule) == schedule
    assert schedule_warnings(written(given)) == []


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0 9 */100,1-7 * MON", ["01-04", "02-01", "03-01", "04-05"]),
        ("0 0 9 L-3 * ?", ["01-28", "02-25", "03-28", "04-27"]),
        ("0 9 L-3W * *", ["01-28", "02-25", "03-29", "04-27"]),
        ("0 9 L-30 * *", ["01-01", "03-01", "05-01", "07-01"]),
        ("0 9 L-0,15 * *", ["01-15", "01-31", "02-15", "02-28"]),
        ("0 0 9 ? * 2-6", ["01-01", "01-02", "01-05", "01-06"]),
    ],
)
def test_fires_on_the_days_meant(expression, expected):
    assert days(expression, 4) == expected


def test_days_before_the_last_in_words():
    assert "the 3rd day before the last day of the month" in in_words(written("0 9 L-3 * *"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("0 12 * * ? *", "inside `cron(...)`"),
        ("0 8 ? * MON-FRI *", "inside `cron(...)`"),
        ("0 8 1 * * 2027", "inside `cron(...)`"),
        ("cron(0 8 * * *)", "has six fields"),
        ("cron(0 8 * * ? *", "ends with `)`"),
        ("cron(0 8 ? * 0 *)", "1 (Sunday) to 7"),
        ("cron(0 8 1 * 2 *)", "make the other `?`"),
        ("cron(0 8 * * ? 2027)", "`startAt` and `endAt`"),
        ("0 0 8 * * ? 2027-2030", "`startAt` and `endAt`"),
        ("H/15 * * * *", "`jitter`"),
        ("0 H(0-7) * * THU", "`jitter`"),
        ("10~40 * * * *", "`jitter`"),
        ("0 25 * * THU", "hour must be"),
        ("0 8 * * 1, 5", "a space ends a field"),
        ("0 8 * * 1\u20135", "not ASCII"),
        ("'0 8 * * *'", "quotes"),
        ("*-*-* 02:00:00", "not cron"),
        ("5 minutes", "`every`"),
        ("0 8 * * * /bin/backup", "import-crontab"),
        ("0 8 L-31 * *", "at most 30"),
        ("0 8 L-30 2 *", "never fires"),
        ("0 8 */100 * *", "longer than"),
        ("@every soon", "must be a duration"),
        ("CRON_TZ=Berlin 0 8 * * *", "did you mean `Europe/Berlin`"),
        ({"cron": "TZ=Japan @daily", "timezone": "UTC"}, "keep one"),
        ({"cron": "@daily", "timezone": "AEST"}, "`Australia/Sydney`"),
        ({"cron": "@daily", "timezone": "UTC+2"}, "an offset is no zone"),
    ],
)
def test_a_refusal_names_the_cause(given, cause):
    with pytest.raises(Invalid) as refusal:
        normalise(written(given))
    assert cause in refusal.value.detail
    assert not refusal.value.others


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        ("0 0 9 ? * 2-6", "fires Tuesday to Saturday"),
        ("0 0 9 ? * 2-6 *", "write `0 0 9 ? * MON-FRI`"),
        ("0 9 ? * 6L", "write `0 9 ? * FRIL`"),
        ("0 9 1-7 * MON", "`MON#1`"),
        ("0 9 */100,8-14 * MON", "the 1st too"),
        ("CRON_TZ=EST @daily", "`America/New_York`"),
        ({"run_at": "2027-07-01 09:00", "timezone": "mst"}, "`America/Denver`"),
        ({"every": "1d", "timezone": "Etc/GMT+5"}, "is UTC-5, behind UTC"),
        ({"every": "1d", "timezone": "Etc/GMT-10"}, "is UTC+10, ahead of UTC"),
    ],
)
def test_a_likely_mistake_is_warned_of(given, warning):
    (found,) = schedule_warnings(written(given))
    assert warning in found


@pytest.mark.parametrize(
    "expression",
    [
        "0 0 9 * * 2-6",
        "0 9 ? * 0-4",
        "0 9 ? * 1-7",
        "0 9 ? * MON#2",
        "0 0 13 * FRI",
        "TZ=Etc/GMT+0 @daily",
    ],
)
def test_what_has_one_meaning_is_not_warned_of(expression):
    assert schedule_warnings(written(expression)) == []


def test_a_rare_cron_passes_over_the_years_between_its_matches(monkeypatch):
    schedule = normalise(Schedule(cron="0 */12 29 2 */7", timezone="America/New_York"))
    asked, offset_at = [], zones.offset_at
    for module in (cron, zones):
        monkeypatch.setattr(module, "offset_at", lambda *a: asked.append(a) or offset_at(*a))
    sundays = [
        y for y in range(2027, 9001) if monthrange(y, 2)[1] == 29 and date(y, 2, 29).weekday() == 6
    ]
    times = preview(schedule, START, 1000)
    assert times == [datetime(y, 2, 29, hour, tzinfo=UTC) for y in sundays for hour in (5, 17)]
    assert len(asked) < 10 * len(times)
