import random
from datetime import UTC, datetime, timedelta

import pytest

from tickwheel.domain.limits import LimitState

START = datetime(2027, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize("seed", range(5))
def test_no_window_exceeds_the_rate_little_of_it_is_wasted_and_the_log_stays_short(seed):
    dice, now, starts = random.Random(seed), START, []
    state = LimitState(None, 300, MINUTE, [], 0, 0)
    while now < START + 10 * MINUTE:
        now += timedelta(seconds=dice.expovariate(10))
        if count := min(state.room(now), dice.randint(1, 3)):
            starts += [now] * count
            state = state._replace(starts=state.starts_after(now, count))
        assert len(state.starts) <= 52

    assert all(
        later - earlier >= MINUTE for earlier, later in zip(starts, starts[300:], strict=False)
    )
    assert len(starts) >= 0.95 * 3000


def test_the_tighter_of_concurrency_and_rate_decides():
    state = LimitState(5, 10, MINUTE, [(START, 8)], running=1, claimed=0)

    assert (state.room(START), state.room(START + MINUTE)) == (2, 4)
    assert state._replace(running=9).room(START) == 0
    assert state.next_opening(START) == START + MINUTE
