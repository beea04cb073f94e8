import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickwheel.domain.problems import Invalid
from tickwheel.domain.schedule import Schedule, normalise
from tickwheel.domain.timing.calendars import preview
from tickwheel.domain.timing.times import EARLIEST, LATEST

BERLIN = "Europe/Berlin"


def canonical(fields):
    return msgspec.to_builtins(normalise(msgspec.convert(fields, Schedule)))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({}, {}),
        ({"delay": 90}, {"delay": "1m30s"}),
        ({"delay": 0}, {"delay": "0s"}),
        ({"runAt": "2027-03-01 09:00", "timezone": BERLIN}, {"runAt": "2027-03-01T08:00:00Z"}),
        ({"cron": " 0\t8  * * mon\r\n"}, {"cron": "0 8 * * MON", "timezone": "UTC"}),
        (
            {"cron": "@Daily", "timezone": "europe/berlin", "jitter": 0, "count": 3},
            {"cron": "@daily", "timezone": BERLIN, "count": 3},
        ),
        (
            {"every": 86400, "timezone": BERLIN, "endAt": "2027-07-01 12:00", "jitter": "PT1M"},
            {"every": "24h", "endAt": "2027-07-01T10:00:00Z", "jitter": "1m"},
        ),
        (
            {"every": "12 months", "timezone": BERLIN, "startAt": "2027-03-27 02:30"},
            {"every": "1y", "timezone": BERLIN, "startAt": "2027-03-27T01:30:00Z"},
        ),
        (
            {"every": "7d", "timezone": BERLIN, "startAt": "2027-03-28 02:30"},
            {"every": "1w", "timezone": BERLIN, "startAt": "2027-03-28T02:30:00"},
        ),
    ],
)
def test_spellings_share_one_canonical_form(typed, expected):
    assert canonical(typed) == expected
    assert canonical(expected) == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cron": "@daily", "every": "1d"}, "both `cron` and `every`"),
        ({"runAt": "2027-03-01T09:00Z", "delay": 0}, "both `runAt` and `delay`"),
        ({"delay": "1m", "jitter": "1s"}, "`jitter` applies only to a recurring"),
        ({"startAt": "2027-03-01T09:00Z"}, "`startAt` applies only to a recurring"),
        ({"runAt": "2027-03-01T09:00Z", "count": 1}, "`count` applies only to a recurring"),
        ({"delay": "1m", "timezone": BERLIN}, "`timezone` applies only to"),
        ({"timezone": BERLIN}, "`timezone` applies only to .*: add one of them"),
        ({"runAt": "2027-03-01T09:00"}, "`runAt` has no UTC offset.*a `timezone`"),
        ({"cron": "@daily", "endAt": "2027-03-01T09:00"}, "`endAt` has no UTC offset"),
        ({"cron": "@daily", "timezone": ""}, "unknown time zone"),
        ({"every": "999ms"}, "`every` must be at least `1s`"),
        ({"every": "1s", "count": 0}, "`count` must be a whole number"),
        ({"every": "1s", "count": 10**30}, "`count` must be a whole number"),
        (
            {"every": "1s", "startAt": "2027-03-01T09:00Z", "endAt": "2027-03-01T10:00+01:00"},
            "`endAt` .* must be later than `startAt`",
        ),
    ],
)
def test_refusals_name_the_field(fields, message):
    with pytest.raises(Invalid, match=message):
        canonical(fields)


TIMES = st.builds(
    "{}{}".format,
    st.sampled_from(["0001-01-01", "1969-12-31", "1970-01-01", "9000-12-31", "9999-12-31"]),
    st.sampled_from(["T00:00", "T23:59:59.9999", "T00:00Z", "T23:59-23:59", "T00:00+23:59"]),
)
DURATIONS = st.sampled_from(["1s", "1d", "100y", "36525d"]) | st.floats() | st.text("019.dmoPT ")
OPTIONS = {"timezone": st.sampled_from(["Pacific/Kiritimati", "America/Adak"])}
RECURRING = {"start_at": TIMES, "end_at": TIMES, "jitter": DURATIONS, **OPTIONS}


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(
    st.fixed_dictionaries({"every": DURATIONS}, optional=RECURRING)
    | st.fixed_dictionaries({"cron": st.sampled_from(["@yearly", "@hourly"])}, optional=RECURRING)
    | st.fixed_dictionaries({"run_at": TIMES | st.text()}, optional=OPTIONS)
    | st.fixed_dictionaries({"delay": DURATIONS})
)
def test_an_extreme_schedule_works_or_is_refused(fields):
    try:
        schedule = normalise(Schedule(**fields))
    except Invalid:
        return
    assert normalise(schedule) == schedule
    for after in (EARLIEST, LATEST):
        times = preview(schedule, after, 3)
        assert times == sorted(set(times))
        assert all(time >= after for time in times)


@settings(deadline=None)
@given(
    st.from_regex(
        r"[12][0-9]{3}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:00(\.[0-9]{1,10})?(Z|\+00:00)\Z"
    )
)
def test_a_plain_time_means_what_it_does_when_loosely_spelt(text):
    def read(spelling):
        try:
            return normalise(Schedule(run_at=spelling))
        except Invalid as problem:
            return problem.field

    assert read(text) == read(text.replace("T", " ")) == read(f"at({text})")
