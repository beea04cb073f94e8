"""Servers as people run them: fires get through, or the log, `status` and a metric say why not."""

import asyncio
import json
import logging
from contextlib import ExitStack, suppress

import nats
import pytest

from tests.support.command_line import tickwheel
from tests.support.installation import PATIENCE, SUCCESS, eventually
from tickwheel.actors.scheduler import queue_keeper, reaper
from tickwheel.cli.embedded import NatsServer, free_port
from tickwheel.domain.wire import Outcome
from tickwheel.store.fires import claim, recover


async def succeed(_):
    return SUCCESS


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(config, name="nats"):
            server = NatsServer(tmp_path / name, config=config)
            (server.directory / "password").write_text("shared")
            return stack.enter_context(server)

        yield start


def account(limits):
    user = '{user: "tickwheel", password: "shared"}'
    return f"authorization {{}}\naccounts {{ A {{ jetstream {{ {limits} }}, users: [{user}] }} }}"


async def config_of(server, tw):
    client = await nats.connect(server.url)
    try:
        return (await client.jsm().stream_info(f"{tw.namespace}_fires")).config
    finally:
        await client.close()


async def troubles(tw):
    return [why for node in (await tw.get("/v1/stats"))["nodes"] for why in node["troubles"]]


async def assert_held_up(tw, caplog, cause, words, node=None):
    async def is_told():
        return words in " ".join(await troubles(tw))

    await eventually(is_told)
    assert words in caplog.text
    status = await tickwheel(tw.url, tw.key, "status", status=7)
    assert words in " ".join(status.output.split())
    async with tw.http.get(f"{node.subject.url if node else tw.url}/metrics") as reply:
        assert f'tickwheel_held_up{{cause="{cause}"}} 1.0' in await reply.text()


async def assert_recovers(tw, job):
    async def is_well():
        return not await troubles(tw)

    await tw.until(job, status="SUCCEEDED")
    await eventually(is_well)


async def test_two_servers_get_one_replica_and_a_third_unadvertised_one_raises_it(
    serve, idle, receiver, caplog, monkeypatch
):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(queue_keeper, "REPLICATION_INTERVAL", 0)
    ports = {name: free_port() for name in "abc"}
    routes = ", ".join(f'"nats://127.0.0.1:{ports[name]}"' for name in "ab")

    def join(name):
        listen = f'listen: "127.0.0.1:{ports[name]}"'
        cluster = f"cluster {{ name: test, {listen}, no_advertise: true, routes: [{routes}] }}"
        return serve(f"server_name: {name}\n{cluster}", name)

    first, _ = join("a"), join("b")
    await idle.start_node(nats_url=first.url)
    await idle.until(await idle.create(target=receiver.url), status="SUCCEEDED")
    await eventually(lambda: "has 1 of 3 replicas" in caplog.text)

    # Two nodes make it at once: one has been refused three replicas, and the other not yet.
    client = await nats.connect(first.url)
    streams, name = client.jsm(), f"{idle.namespace}_fires"
    config = await config_of(first, idle)
    await streams.delete_stream(name)
    racing = [client.jsm(timeout=1).add_stream(config, num_replicas=count) for count in (1, 3)]
    await asyncio.gather(*racing, return_exceptions=True)

    async def admits_to_one():
        with suppress(nats.errors.Error):
            return (await streams.stream_info(name)).config.num_replicas == 1

    await eventually(admits_to_one)

    await asyncio.to_thread(join, "c")
    await eventually(lambda: "from 1 to 3" in caplog.text)
    await idle.until(await idle.create(target=receiver.url), status="SUCCEEDED")
    assert (await config_of(first, idle)).num_replicas == 3

    async def has_three_consumers():
        with suppress(nats.errors.Error):
            return len((await streams.consumer_info(name, "webhook")).cluster.replicas or ()) == 2

    await eventually(has_three_consumers)
    await client.close()


async def test_an_account_that_requires_max_bytes_works_up_to_its_max_consumers(
    serve, idle, receiver, caplog
):
    server = serve(account("max_bytes_required: true, max_file: 20MB, max_consumers: 1"))
    scheduler = await idle.start_node(nats_url=server.url, roles="scheduler,webhooks")
    await idle.start_node(nats_url=server.url, roles="gateway")
    await idle.until(await idle.create(target=receiver.url), status="SUCCEEDED")
    assert (await config_of(server, idle)).max_bytes == 16 << 20
    assert not await troubles(idle)

    await idle.executor({"task": succeed}, nats_url=server.url)
    await assert_held_up(idle, caplog, "queue_missing", "maximum consumers", scheduler)
    assert "`task` has no consumer" in caplog.text


async def test_a_full_store_is_told_of_until_it_takes_fires_again(serve, idle, receiver, caplog):
    server = serve(account("max_file: 64KB"))
    await idle.start_node(nats_url=server.url)
    client = await nats.connect(server.url)
    streams = client.jetstream()
    await streams.add_stream(name="neighbour")
    await streams.publish("neighbour", b"x" * 60_000)
    job = await idle.create(target=receiver.url, payload="x" * 10_000)
    await assert_held_up(idle, caplog, "queue_refuses", "resource limits exceeded")
    await streams.delete_stream("neighbour")
    await client.close()
    await assert_recovers(idle, job)


async def test_a_full_postgres_disk_is_told_of(idle, receiver, caplog, monkeypatch):
    monkeypatch.setattr("tickwheel.actors.node.REFUSAL_LASTS", 3)
    await idle.start_node()
    await idle.sql(
        """CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$"""
    )
    await idle.sql(
        "CREATE TRIGGER no_space BEFORE INSERT ON job_runs FOR EACH ROW EXECUTE FUNCTION no_space()"
    )
    job = await idle.create(target=receiver.url)
    await assert_held_up(idle, caplog, "postgres_refuses", "No space left on device")
    await idle.sql("DROP FUNCTION no_space CASCADE")
    await assert_recovers(idle, job)


def hub_and_leaf(serve, hub_jetstream, leaf_jetstream):
    address = f"127.0.0.1:{free_port()}"
    hub = serve(f'{hub_jetstream}\nleafnodes {{ listen: "{address}" }}', "hub")
    remote = f'{{ url: "nats://tickwheel:shared@{address}" }}'
    return hub, serve(f"{leaf_jetstream}\nleafnodes {{ remotes: [{remote}] }}", "leaf")


@pytest.mark.parametrize("own", ["jetstream: false", 'jetstream { store_dir: ".", domain: edge }'])
async def test_a_worker_behind_a_leaf_node_gets_the_hubs_fires(serve, idle, own):
    hub, leaf = hub_and_leaf(serve, 'jetstream { store_dir: ".", domain: hub }', own)
    await idle.start_node(nats_url=hub.url)
    await idle.executor({"task": succeed}, nats_url=leaf.url)
    for _ in range(2):
        await idle.until(await idle.create(type="task"), status="SUCCEEDED")


async def test_a_worker_that_cannot_pull_is_told_of(serve, idle, caplog, monkeypatch):
    monkeypatch.setattr(reaper, "PULL_PATIENCE", 2)
    for module in (claim, recover):
        monkeypatch.setattr(module, "CLAIM_LEASE", 0.3)
    hub, leaf = hub_and_leaf(serve, "", "jetstream: false")
    await idle.start_node(nats_url=hub.url)
    await idle.executor({"task": succeed}, nats_url=leaf.url)
    job = await idle.create(type="task")
    await assert_held_up(idle, caplog, "not_pulled", "needs a `domain`")
    await idle.executor({"task": succeed}, nats_url=hub.url)
    await assert_recovers(idle, job)


async def test_jobs_beyond_max_payload_wait_aloud_and_run_once_it_is_raised(serve, idle, caplog):
    server = serve("max_payload: 65536")
    await idle.start_node(nats_url=server.url)
    await idle.executor({"task": succeed}, nats_url=server.url)
    # Some of these fit only as long as their headers are not counted.
    sizes = [100_000] * 4 + list(range(65_100, 65_500, 40))
    large = await idle.create_many([{"type": "task", "payload": "x" * size} for size in sizes])
    for job in await idle.create_many([{"type": "task", "payload": "x" * 40_000}] * 4):
        await idle.until(job, status="SUCCEEDED")
    await assert_held_up(idle, caplog, "too_large", "`max_payload` of 65,536")
    assert "crashed" not in caplog.text
    assert "connection was lost" not in caplog.text

    await asyncio.to_thread(server.stop)
    server.config = ""
    await asyncio.to_thread(server.start)

    async def have_run():
        await idle.sql("UPDATE fires SET due_at = now() WHERE due_at > now()")
        return not await idle.sql("SELECT FROM fires")

    await eventually(have_run)
    for job in large:
        await idle.until(job, status="SUCCEEDED")


async def test_an_executors_requests_fit_a_small_max_payload(serve, idle, caplog):
    server = serve("max_payload: 4096")
    await idle.start_node(nats_url=server.url)
    started, go = set(), asyncio.Event()

    async def wait(attempt):
        started.add(attempt.fire.fence)
        await go.wait()
        return SUCCESS

    async def chatter(_):
        return Outcome("FAILED", result=f'"{"é" * 7000}"', error="\x01" * 7000 + "end", retry=False)

    handlers = {"wait": wait, "chatter": chatter}
    executor = await idle.executor(handlers, nats_url=server.url, concurrency=300)
    await idle.create_many([{"type": "wait"}] * 150)
    await eventually(lambda: len(started) == 150)
    (before,) = await idle.sql("SELECT max(lease_until) FROM fires")
    await eventually(
        lambda: idle.sql("SELECT FROM fires HAVING min(lease_until) > $1", before["max"])
    )
    client = await nats.connect(server.url)
    vouch = json.dumps({"worker_id": executor.subject}).encode()
    reply = await client.request(f"{idle.namespace}.ledger.any.vouch", vouch, timeout=PATIENCE)
    await client.close()
    assert json.loads(reply.data)["attempts"]
    go.set()
    run = (await idle.until(await idle.create(type="chatter"), status="FAILED"))["lastRun"]
    assert run["error"].endswith("\x01end")
    assert "[cut]" in run["error"]
    await eventually(lambda: idle.sql("SELECT FROM fires HAVING count(*) = 0"))
    assert "max_payload" not in caplog.text
