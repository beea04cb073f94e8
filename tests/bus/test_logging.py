import socket

from tests.support.installation import Running, eventually
from tickwheel.bus.connection import Bus
from tickwheel.config.settings import Settings


async def test_each_unreachable_server_is_logged_once(caplog, monkeypatch):
    tries, connect = [], Bus._connect

    async def count_tries(*arguments):
        tries.append(arguments)
        await connect(*arguments)

    monkeypatch.setattr(Bus, "_connect", count_tries)
    with socket.socket() as one, socket.socket() as other:  # bound, and not listening
        one.bind(("127.0.0.1", 0))
        other.bind(("127.0.0.1", 0))
        urls = ",".join(f"nats://127.0.0.1:{s.getsockname()[1]}" for s in (one, other))
        bus = Bus(Settings(nats_url=urls), "test")
        running = Running(bus.run, bus)
        await eventually(lambda: len(tries) > 8)
        await running.stop()
    assert len(caplog.messages) == len(set(caplog.messages)) >= 2
