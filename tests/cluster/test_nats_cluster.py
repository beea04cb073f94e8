import asyncio
import os
import signal
from contextlib import ExitStack, suppress

import nats
import pytest

from tests.support.installation import eventually
from tickwheel.cli.embedded import NatsServer, free_port


@pytest.fixture
def servers(tmp_path):
    """Three clustered servers, by name."""
    ports = {name: free_port() for name in "abc"}
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports.values())
    with ExitStack() as stack:
        started = {}
        for name, port in ports.items():
            cluster = f'cluster {{ name: test, listen: "127.0.0.1:{port}", routes: [{routes}] }}'
            server = NatsServer(tmp_path / name, config=f"server_name: {name}\n{cluster}")
            (server.directory / "password").write_text("shared")
            started[name] = stack.enter_context(server)
        yield started


async def replicated(server, stream):
    """Where the stream is, once it and its consumer are current on three servers."""
    client = await nats.connect(server.url)
    try:
        with suppress(nats.errors.Error):
            info = await client.jsm().stream_info(stream)
            consumer = await client.jsm().consumer_info(stream, "webhook")
            followers = (info.cluster.replicas or []) + (consumer.cluster.replicas or [])
            return [f.current for f in followers] == [True] * 4 and info.cluster
    finally:
        await client.close()


async def test_the_stream_is_replicated_and_fires_go_on_without_its_leader(servers, idle, receiver):
    urls = ",".join(server.url for server in servers.values())
    for _ in range(2):
        await idle.start_node(nats_url=urls)
    await idle.until(await idle.create(target=receiver.url), status="SUCCEEDED")
    placement = await eventually(lambda: replicated(servers["a"], f"{idle.namespace}_fires"))

    jobs = await idle.create_many(
        [{"target": receiver.url, "schedule": {"delay": n / 25}} for n in range(50)]
    )
    await receiver.received(5)
    os.kill(servers[placement.leader].pid, signal.SIGKILL)
    for job in jobs:
        await idle.until(job, status="SUCCEEDED")
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 51

    await asyncio.to_thread(servers[placement.leader].start)
    await eventually(lambda: replicated(servers["a"], f"{idle.namespace}_fires"))
