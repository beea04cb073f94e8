import asyncio
from contextlib import suppress

from tests.support.installation import eventually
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


async def test_a_connection_that_breaks_with_unsent_messages_is_closed_whole(idle, caplog):
    bus, stop = Bus(idle.settings(), "test"), asyncio.Event()
    running = asyncio.create_task(bus.run(stop))
    await eventually(lambda: bus.is_up)
    client, closed = await bus.connected(), bus._lost

    client._flusher_task.cancel()  # as its first failed write would end it
    await asyncio.wait([client._flusher_task])
    client._transport._io_writer.transport.abort()
    client._pending, client._pending_data_size = [b"PING\r\n"], 6
    await bus.publish("anything", b"")

    await closed.wait()
    await eventually(lambda: bus.connections == 2)
    assert not client._subs
    assert not [record for record in caplog.records if record.exc_info]
    stop.set()
    await running
