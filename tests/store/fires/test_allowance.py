"""The functions of the schema by which rates are judged."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tickwheel.store.fires.allowance import allowance_of, lock_free_limits, log_starts

MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize("seed", range(3))
async def test_the_log_stays_short_and_never_forgets_a_start_too_soon(idle, seed):
    dice, now = random.Random(seed), datetime(2027, 1, 1, tzinfo=UTC)
    starts, times, counts = [], [], []
    async with idle.db.session(60) as session:
        for _ in range(600):
            now += timedelta(seconds=dice.expovariate(3))
            starts += [now] * (added := dice.randint(1, 3))
            ((times, counts),) = await session.fetch(
                "SELECT * FROM with_starts($1, $2, $3, $4, $5)", MINUTE, times, counts, now, added
            )
            exact, generous = (sum(now - at < MINUTE * x for at in starts) for x in (1, 1.02))
            assert exact <= sum(counts) <= generous
            assert len(times) <= 52


async def test_the_tightest_bound_decides_and_each_key_has_its_own(idle):
    await idle.sql(
        """INSERT INTO limits (tenant, name, concurrency, rate, per, key_rate, key_per)
        VALUES ('acme', 'l', 6, 10, '1h', 4, '1h')"""
    )
    a, b, c, free = *(f"acme t  l 0  {key}" for key in "abc"), "other t  l"

    async def takes(*lanes):
        async with idle.db.transaction() as session:
            assert await lock_free_limits(session, lanes) == set()
            allowance = await allowance_of(session, lanes)
            taken = {lane: allowance.take(lane, 100) for lane in lanes}
            await log_starts(session, allowance, {lane: n for lane, n in taken.items() if n})
        return list(taken.values())

    assert await takes(a, b, free) == [4, 2, 100]
    assert await takes(a, b, c) == [0, 2, 2]
    assert await takes(c) == [0]


async def test_a_limit_that_is_locked_is_not_waited_for(idle):
    await idle.sql("INSERT INTO limits (tenant, name, concurrency) VALUES ('acme', 'l', 1)")
    async with idle.db.transaction() as first, idle.db.transaction() as second:
        await lock_free_limits(first, ["acme t  l"])

        assert await lock_free_limits(second, ["acme u  l", "acme t  gone"]) == {"acme u  l"}
