import asyncio

import pytest

from tests.support.installation import Running, eventually
from tickwheel.bus.connection import Bus
from tickwheel.bus.queues import Queues
from tickwheel.cli.embedded import NatsServer
from tickwheel.config.settings import Settings
from tickwheel.config.troubles import Troubles
from tickwheel.domain.problems import Unavailable


@pytest.fixture
def server(tmp_path, monkeypatch):
    # nats-py cannot parse a time that is behind UTC, should a server ever send one.
    monkeypatch.setenv("TZ", "America/New_York")
    with NatsServer(tmp_path) as server:
        yield server


@pytest.fixture
async def bus(server):
    bus = Bus(Settings(nats_url=server.url), "test")
    running = Running(bus.run, bus)
    await eventually(lambda: bus.is_up)
    yield bus
    await running.stop()


async def test_the_stream_and_a_consumer_are_made_as_released_nodes_make_them(bus):
    queues = Queues(bus, None, Troubles())
    await asyncio.gather(
        queues.ensure(["mail.send"]), Queues(bus, None, Troubles()).ensure(["mail.send"])
    )

    streams = (await bus.connected()).jetstream()
    stream = (await streams.stream_info("tickwheel_fires")).config
    assert (stream.retention, stream.storage, stream.discard) == ("workqueue", "file", "new")
    assert (stream.max_age, stream.duplicate_window, stream.num_replicas) == (600, 5, 1)
    consumer = (await streams.consumer_info("tickwheel_fires", "mail~send")).config
    assert (consumer.ack_wait, consumer.max_ack_pending, consumer.max_waiting) == (3, -1, 65536)

    await streams.publish("tickwheel.fires.mail~send", b"{}")
    (message,) = await (await streams.pull_subscribe_bind("mail~send", "tickwheel_fires")).fetch()
    await message.ack_sync()
    await queues.examine(["mail.send"])


async def test_what_goes_wrong_in_jetstream_is_an_outage(bus, server):
    queues = Queues(bus, None, Troubles())
    await queues.ensure([])
    with pytest.raises(Unavailable, match="JetStream: consumer not found"):
        await queues.examine(["missing"])
    await queues.discard()
    with pytest.raises(Unavailable, match="JetStream: stream not found"):
        await queues.discard()
    with pytest.raises(Unavailable, match=r"JetStream: .*replicas"):
        await Queues(bus, 3, Troubles()).ensure([])
    await asyncio.to_thread(server.stop)
    with pytest.raises(Unavailable):
        await queues.examine([])
