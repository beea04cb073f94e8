from datetime import UTC, datetime

import pytest

from tickwheel.domain.problems import Invalid
from tickwheel.domain.timing.times import format_time, parse_time
from tickwheel.domain.timing.zones import zone


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-01T09:00:00Z",
        " 2027-03-01t09:00z\n",
        "2027-03-01 09:00:00.000000000Z",
        "2027-03-01T11:00:00+02:00",
        "2027-03-01T11:00:00 02:00",
        "2027-03-01 11:00 02:00",
        "2027-03-01 03:30:00 -0530",
        "2027-03-01 09:00:00+00",
        "2027-03-01 10:00",
    ],
)
def test_spellings_of_a_time(text):
    time = parse_time(text, "runAt", zone("Europe/Berlin"))
    assert time == datetime(2027, 3, 1, 9, tzinfo=UTC)
    assert time.tzinfo is UTC


@pytest.mark.parametrize("fraction", ["", ".250", ".000001"])
def test_a_time_is_written_as_precisely_as_it_needs(fraction):
    text = f"2027-03-01T09:00:00{fraction}Z"
    assert format_time(parse_time(text, "runAt")) == text


@pytest.mark.parametrize(
    ("message", "texts"),
    [
        ("has no UTC offset", ["2027-03-01T09:00:00"]),
        ("such as", ["", "2027-03-01", "٢٠٢٧-03-01T09:00Z", "2027-03-01T09:00Z\0", "9" * 10**6, 5]),
        ("does not exist", ["2027-02-30T09:00Z", "2027-03-01T25:00Z", "2027-03-01T09:00+24:00"]),
        ("1970 to 9000", ["0001-01-01T00:00+02:00", "9999-12-31T23:59-02:00"]),
        ("1970 to 9000", ["1970-01-01T00:00+00:01", "9001-01-01T00:00Z"]),
    ],
)
def test_a_bad_time_is_refused(message, texts):
    for text in texts:
        with pytest.raises(Invalid, match=f"`runAt`.*{message}"):
            parse_time(text, "runAt")
