from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickwheel.domain.problems import Invalid
from tickwheel.domain.timing.durations import (
    format_duration,
    format_interval,
    parse_duration,
    parse_interval,
)


@pytest.mark.parametrize(
    ("canonical", "spellings"),
    [
        ("1h30m", ["90m", " 1H 30M ", "1.5h", "1 hour 30 min", "PT1H30M", "pt1,5h", 5400, "5400"]),
        ("250ms", ["250ms", 0.25, ".25", "PT0.25S"]),
        ("7d", ["1w", "P1W", "168h", "P0Y0M7D"]),
        ("100ms", [0.1]),
        ("0s", [0, -0.0, "0", "PT0S"]),
    ],
)
def test_spellings_of_a_duration(canonical, spellings):
    assert {format_duration(parse_duration(s, "delay")) for s in spellings} == {canonical}


@settings(derandomize=True, database=None, deadline=None)
@given(st.timedeltas(timedelta(), timedelta(days=36525)))
def test_a_formatted_duration_reads_back(duration):
    assert parse_duration(format_duration(duration), "delay") == duration


@pytest.mark.parametrize(
    ("message", "values"),
    [
        ("such as `90s`", ["", "P", "PT", "h", "1h30", "1m1m", "5x", "٣s", "1s\0", "nan", "1e9"]),
        ("such as `90s`", [True, None, [], float("nan"), "1" * 10**6, "1s" * 49 + "!"]),
        ("negative", [-1, "-5s", "-PT1S", float("-inf")]),
        ("at most 100 years", ["36526d", "9" * 99, 10**5000, 1e300, float("inf")]),
        ("in days, such as `30d`", ["1mo", "1y", "P1M"]),
        ("`m` is minutes, `mo` is months", ["1M"]),
    ],
)
def test_a_bad_duration_is_refused(message, values):
    parse_duration(1, "delay")  # a cache must not take `True` for this
    for value in values:
        with pytest.raises(Invalid, match=f"`delay`.*{message}"):
            parse_duration(value, "delay")


@pytest.mark.parametrize(
    ("canonical", "spellings"),
    [
        ("1d", ["1d", "P1D", "1 day", "1d0h"]),
        ("24h", ["24h", "PT24H", 86400]),
        ("36h", ["1d12h", "1.5d"]),
        ("2w", ["14d", "1w7d"]),
        ("18mo", ["1y6mo", "1.5y", "P1Y6M"]),
        ("1s1ms", [1.0001]),
    ],
)
def test_spellings_of_an_interval(canonical, spellings):
    assert {format_interval(parse_interval(s, "every")) for s in spellings} == {canonical}


@pytest.mark.parametrize(
    ("value", "message"),
    [("1mo1d", "whole months"), ("1.5mo", "whole months"), ("101y", "100 years"), ("0mo", "1s")],
)
def test_a_bad_interval_is_refused(value, message):
    with pytest.raises(Invalid, match=f"`every`.*{message}"):
        parse_interval(value, "every")
