import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tickwheel.domain.problems import Invalid
from tickwheel.domain.schedule import Schedule
from tickwheel.domain.text.schedule_words import in_words

CRON = {
    "0 8 * * 1-5": "At 08:00, Monday to Friday",
    "@daily": "At 00:00 every day",
    "* * * * *": "Every minute",
    "0 * * * *": "Every hour",
    "5 * * * *": "Every hour at :05",
    "*/10 * * * * *": "Every 10 seconds",
    "30 */5 * * * *": "Every 5 minutes at second 30",
    "*/15 9-17 * * *": "Every 15 minutes from 09:00 to 17:45",
    "0 */2 * * *": "Every 2 hours, starting at 00:00",
    "0 9-9 * * sun,6": "At 09:00, on Saturday and Sunday",
    "0 22-4/3 * * *": "At 01:00, 04:00 and 22:00 every day",
    "*/25 * * * *": "At minutes 0, 25 and 50 of every hour",
    "0 0 13 * 5": "At 00:00, on the 13th of the month, and also on Friday",
    "0 0 */15 * 1": "At 00:00, on the 1st, 16th and 31st of the month, but only on Monday",
    "0 0 1-31 * 1": "At 00:00 every day",
    "0 0 29 2 ?": "At 00:00, on the 29th of February",
    "0 0 L * *": "At 00:00, on the last day of the month",
    "0 0 15W * *": "At 00:00, on the weekday nearest the 15th of the month",
    "0 9 * 1,7 1#2": "At 09:00, on the 2nd Monday of the month in January and July",
    "0 9 * * 5L": "At 09:00, on the last Friday of the month",
    "0 9 * 6-8 *": "At 09:00, every day in June to August",
}


@pytest.mark.parametrize("cron", CRON)
def test_cron(cron):
    assert in_words(Schedule(cron=cron, timezone="asia/tokyo")) == f"{CRON[cron]} (Asia/Tokyo)"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "Once, straight away"),
        ({"delay": 90}, "Once, after 1 minute 30 seconds"),
        ({"run_at": "2027-03-01T09:00+01:00"}, "Once, at 2027-03-01 08:00 UTC"),
        ({"every": "1h"}, "Every hour"),
        ({"every": "90m", "count": 1500}, "Every 1 hour 30 minutes, 1,500 times in all"),
        ({"every": "24h", "jitter": "250ms"}, "Every 24 hours, up to 0.25 seconds later"),
        ({"every": "14d"}, "Every 2 weeks (UTC)"),
        (
            {"every": "1mo", "start_at": "2027-01-31 09:00", "timezone": "Europe/Berlin"},
            "Every month on the 31st or a shorter month's last day, from 2027-01-31 09:00"
            " (Europe/Berlin)",
        ),
        (
            {"every": "1m", "end_at": "2027-01-01T00:00Z"},
            "Every minute, until 2027-01-01 00:00 (UTC)",
        ),
    ],
)
def test_other_schedules(fields, words):
    assert in_words(Schedule(**fields)) == words


def field(low, high, *special):
    number = st.integers(low, high)
    item = number.map(str) | st.builds("{}-{}/{}".format, number, number, st.integers(1, 7))
    return st.sampled_from(["*", "*/2", *special]) | st.lists(item, min_size=1, max_size=3).map(
        ",".join
    )


@given(
    st.tuples(
        *(field(0, 59, "0"), field(0, 59), field(0, 23)),
        *(field(1, 31, "L", "LW,3"), field(1, 12), field(0, 7, "5L", "1#2,3")),
    )
)
def test_every_valid_expression_has_words(fields):
    try:
        words = in_words(Schedule(cron=" ".join(fields)))
    except Invalid:
        assume(False)
    assert words.startswith(("At ", "Every "))
    assert "  " not in words
    assert "()" not in words
