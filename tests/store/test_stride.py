from contextlib import suppress
from types import SimpleNamespace

import pytest

from tickwheel.store import stride
from tickwheel.store.database import TooSlow


@pytest.mark.parametrize(("node_waits", "server_waits"), [(1, "20s"), (20, "10ms")])
async def test_a_batch_that_times_out_is_logged_and_the_next_are_smaller(
    idle, caplog, node_waits, server_waits
):
    things = stride.Stride("things", 1000)
    slow = f"SET LOCAL statement_timeout = '{server_waits}'; SELECT pg_sleep(2)"

    with pytest.raises(TooSlow), things.taking(400):
        async with idle.db.transaction(node_waits) as session:
            await session.execute(slow)

    assert "a batch of 400 things timed out" in caplog.text
    assert things.size == 100


def test_batches_grow_back_after_an_outage_and_wait_if_their_size_is_the_cause(monkeypatch):
    now = 0
    monkeypatch.setattr(stride, "time", SimpleNamespace(monotonic=lambda: now))
    things = stride.Stride("things", 1000)

    def take(*, fails=False):
        with suppress(TooSlow), things.taking(things.size):
            if fails:
                raise TooSlow("too slow")
        return things.size

    assert [take(fails=True), take(fails=True), take(), take(), take()] == [250, 62, 124, 248, 496]
    assert [take(fails=True), take(), take()] == [124, 124, 124]
    now += stride.CAUTION
    assert [take(), take(), take(), take()] == [248, 496, 992, 1000]
