import random
from heapq import heappop, heappush

import pytest

from tickwheel.domain.claiming.wheel import TimingWheel

NOW = 1_800_000_000.0


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_a_heap(seed):
    rng, tick, now = random.Random(seed), 1 / 256, NOW  # this tick is exact as a float
    wheel, heap = TimingWheel(tick, now, 10**6), []
    for item in range(3000):
        deadline = now + rng.uniform(-0.1, 1) * rng.choice([0.01, 1, 60, 3600, 50000])
        assert wheel.add(deadline, item)
        heappush(heap, (deadline if deadline <= now else -(-deadline // tick) * tick, item))
        if rng.random() < 0.3:
            assert wheel.next_deadline() <= heap[0][0]
            now += rng.random() * rng.choice([0, 0.01, 0.01, 1, 1, 100, 5000])
            expected = {}
            while heap and heap[0][0] <= now:
                time, due = heappop(heap)
                expected[due] = time
            given = wheel.advance(now)
            assert sorted(given) == sorted(expected)
            assert [expected[due] for due in given] == list(expected.values())
        assert len(wheel) == len(heap)


@pytest.mark.parametrize("start", [0.0, -7.3, NOW])
def test_sleeping_until_each_next_deadline_gives_every_item_within_a_tick(start):
    rng, wheel = random.Random(1), TimingWheel(0.005, start, 2000)
    for _ in range(1000):
        for deadline in (start + rng.uniform(0, 3600), start + rng.randrange(720_000) * 0.005):
            assert wheel.add(deadline, deadline)
    previous = start - 1
    while (now := wheel.next_deadline()) is not None:
        assert now > previous
        assert all(0 <= now - deadline < 0.00501 for deadline in wheel.advance(now))
        previous = now
    assert len(wheel) == 0


def test_a_past_deadline_does_not_wait_for_the_end_of_the_tick():
    wheel = TimingWheel(1.0, 10.5, 9)
    wheel.add(10.6, "coming")
    wheel.add(10.4, "past")
    assert wheel.advance(10.5) == ["past"]


def test_nothing_is_early_or_lost_when_time_goes_backwards():
    wheel = TimingWheel(1.0, 100, 9)
    wheel.add(99, "past")
    wheel.add(500, "far")
    assert wheel.advance(50) == []
    wheel.add(60, "near")
    assert wheel.advance(59) == []
    assert wheel.advance(10**12) == ["near", "past", "far"]


def test_a_full_wheel_refuses_until_there_is_room():
    wheel = TimingWheel(1.0, 0, 1)
    assert wheel.add(1, "first")
    assert not wheel.add(1, "second")
    assert wheel.advance(1) == ["first"]
    assert wheel.add(2, "second")


@pytest.mark.parametrize("deadline", [NOW + 86400, float("inf"), float("nan")])
def test_a_deadline_out_of_range_is_refused(deadline):
    wheel = TimingWheel(0.005, NOW, 9)
    assert not wheel.add(deadline, "item")
    assert wheel.next_deadline() is None
