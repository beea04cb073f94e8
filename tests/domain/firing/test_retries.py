import math

import pytest

from tickwheel.domain.firing.retries import LONGEST_WAIT, MAX_LOSSES, RetryPolicy, retry_delay
from tickwheel.domain.wire import Outcome

DEFAULT = RetryPolicy(10, 5, 3, 3600)
FAILED = Outcome("FAILED")
LOST = Outcome("TIMED_OUT", lost=True)


def test_the_default_retries_ten_times_over_about_four_and_a_half_hours():
    delays = [retry_delay(FAILED, DEFAULT, attempts, 0, 0.5) for attempts in range(1, 12)]

    assert delays[:10] == pytest.approx([5, 15, 45, 135, 405, 1215, 3600, 3600, 3600, 3600])
    assert delays[10] is None


def test_jitter_is_a_fifth_either_way():
    assert [retry_delay(FAILED, DEFAULT, 1, 0, chance) for chance in (0, 1)] == pytest.approx(
        [4, 6]
    )


def test_losses_are_counted_apart_from_retries():
    no_retries = DEFAULT._replace(max_retries=0)

    again = [retry_delay(LOST, no_retries, n + 1, n, 0) is not None for n in range(MAX_LOSSES)]

    assert again == [True, True, True, True, False]
    assert retry_delay(FAILED, DEFAULT._replace(max_retries=1), 4, 3, 0.5) == pytest.approx(5)


@pytest.mark.parametrize(
    ("steering", "delay"),
    [
        ({"retry": False}, None),
        ({"retry_after": 1}, 1),
        ({"retry_no_sooner": 1}, 5),
        ({"retry_no_sooner": 90}, 90),
        ({"retry_after": -3}, 0),
        ({"retry_after": math.nan}, 0),
        ({"retry_after": math.inf}, LONGEST_WAIT),
    ],
)
def test_an_outcome_steers_the_delay(steering, delay):
    assert retry_delay(Outcome("FAILED", **steering), DEFAULT, 1, 0, 0.5) == pytest.approx(delay)


def test_the_last_of_very_many_retries_does_not_overflow():
    assert retry_delay(FAILED, RetryPolicy(10_000, 5, 100, 60), 10_000, 0, 0.5) == pytest.approx(60)
