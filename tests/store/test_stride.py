import pytest

from tickwheel.store import stride
from tickwheel.store.database import TooSlow


@pytest.mark.parametrize(("node_waits", "server_waits"), [(1, "20s"), (20, "10ms")])
async def test_a_batch_that_times_out_is_logged_and_the_next_are_smaller(
    idle, caplog, monkeypatch, node_waits, server_waits
):
    things = stride.Stride("things", 1000)
    slow = f"SET LOCAL statement_timeout = '{server_waits}'; SELECT pg_sleep(2)"

    with pytest.raises(TooSlow), things.taking(400):
        async with idle.db.transaction(node_waits) as session:
            await session.execute(slow)

    assert "a batch of 400 things timed out" in caplog.text
    sizes = []
    for caution in (600, 600, 0, 0, 0, 0, 0):
        monkeypatch.setattr(stride, "CAUTION", caution)
        with things.taking(things.size):
            pass
        sizes.append(things.size)
    assert sizes == [100, 100, 200, 400, 800, 1000, 1000]
