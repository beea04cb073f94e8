import asyncio
import time

from tickwheel.gateway.service.pacing import paced


async def test_other_work_runs_between_slow_items():
    order = []
    asyncio.get_running_loop().call_soon(order.append, "other")
    async for item in paced("ab"):
        order.append(item)
        time.sleep(0.03)  # noqa: ASYNC251
    assert order == ["a", "other", "b"]
