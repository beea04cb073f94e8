import os
import shutil
import signal

import nats
import psutil
import pytest

from tickwheel.cli.embedded import NatsServer, ServerProblem


@pytest.fixture
def server(tmp_path):
    with NatsServer(tmp_path / 'a "naïve" $place') as server:
        yield server


async def test_it_wants_its_password(server):
    assert server.password not in " ".join(psutil.Process(server.pid).cmdline())
    client = nats.NATS()
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await client.connect(f"nats://127.0.0.1:{server.port}", allow_reconnect=False)
    await client.close()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
async def test_it_restarts_with_its_address_and_streams(server, fault):
    url = server.url
    async with await nats.connect(url) as client:
        await client.jetstream().add_stream(name="kept", subjects=["kept"])
    os.kill(server.pid, fault)
    server.start()
    async with await nats.connect(url) as client:
        assert (await client.jetstream().stream_info("kept")).config.subjects == ["kept"]


def test_a_bad_configuration_is_explained(tmp_path):
    with pytest.raises(ServerProblem, match="no_such_key"):
        NatsServer(tmp_path, config="no_such_key: 1").start()


def test_the_next_owner_stops_an_orphan_and_takes_its_address(server):
    successor = NatsServer(server.directory)
    successor.stop_orphan()
    with successor:
        assert successor.url == server.url


def test_a_process_that_is_not_this_directorys_server_is_left_alone(server, tmp_path):
    shutil.copytree(server.directory, tmp_path / "copy")
    copy = NatsServer(tmp_path / "copy")
    copy.stop_orphan()
    assert psutil.Process(server.pid).status() != psutil.STATUS_ZOMBIE
    assert copy.port != server.port
