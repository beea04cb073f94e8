import asyncio
from contextlib import suppress

from tickwheel.bus.connection import Bus


async def test_a_cancelled_bus_ends_though_the_client_swallows_a_cancellation(idle, monkeypatch):
    watching = asyncio.Event()

    async def watch(*_):
        watching.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.sleep(60)

    monkeypatch.setattr(Bus, "_watch", watch)
    running = asyncio.create_task(Bus(idle.settings(), "test").run(asyncio.Event()))
    await watching.wait()

    running.cancel()

    await asyncio.wait([running], timeout=30)
    assert running.cancelled()
