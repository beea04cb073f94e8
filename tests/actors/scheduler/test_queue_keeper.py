"""Fires get through again after JetStream has failed."""

import asyncio

import nats
from nats.js import JetStreamManager
from nats.js.api import ClusterInfo

from tests.support.installation import SUCCESS, Installation, eventually
from tickwheel.actors.scheduler import queue_keeper
from tickwheel.bus.queues import Queues
from tickwheel.bus.subjects import queue_of
from tickwheel.cli.embedded import NatsServer
from tickwheel.domain.problems import Unavailable


async def succeed(_):
    return SUCCESS


async def test_a_stream_that_stays_broken_is_replaced(tw, monkeypatch):
    """A leaderless stream takes no fires and refuses to describe itself, until it is deleted."""
    await tw.executor({"task": succeed})
    client = await nats.connect(tw.nats_url)
    streams, name = client.jetstream(), f"{tw.namespace}_fires"
    config = (await streams.stream_info(name)).config
    await streams.update_stream(config, max_msg_size=1)
    describe = JetStreamManager.stream_info

    async def describe_leaderless(self, name, **options):
        info = await describe(self, name, **options)
        if info.config.max_msg_size == 1:
            info.cluster = ClusterInfo(name="three")
        return info

    monkeypatch.setattr(JetStreamManager, "stream_info", describe_leaderless)
    monkeypatch.setattr(queue_keeper, "PATIENCE", 1)
    await tw.until(await tw.create(type="task"), status="SUCCEEDED")
    assert (await streams.stream_info(name)).config.max_msg_size == -1
    await client.close()


async def test_a_consumer_that_does_not_see_its_fires_is_replaced(tw, monkeypatch):
    """So it is with one whose server has a copy of the stream that no longer grows."""
    monkeypatch.setattr(queue_keeper, "PATIENCE", 1)
    await tw.executor({"task": succeed})
    client = await nats.connect(tw.nats_url)
    streams, name = client.jetstream(), f"{tw.namespace}_fires"
    config = (await streams.consumer_info(name, queue_of("task"))).config
    await tw.stop_nodes()
    await streams.delete_consumer(name, config.durable_name)
    await streams.add_consumer(name, config, filter_subject=f"{config.filter_subject}-other")
    await tw.start_node()

    await tw.until(await tw.create(type="task"), status="SUCCEEDED")

    assert (await streams.consumer_info(name, config.durable_name)).config == config
    await client.close()


async def test_a_stream_that_looks_sound_and_takes_no_fires_is_replaced(tw):
    await tw.executor({"task": succeed})
    client = await nats.connect(tw.nats_url)
    streams, name = client.jetstream(), f"{tw.namespace}_fires"
    config = (await streams.stream_info(name)).config
    await streams.update_stream(config, no_ack=True, max_msg_size=1)

    await tw.until(await tw.create(type="task"), status="SUCCEEDED")

    assert not (await streams.stream_info(name)).config.no_ack
    await client.close()


async def test_a_sound_stream_is_kept_though_fires_wait_in_it(tw, monkeypatch):
    monkeypatch.setattr(queue_keeper, "PATIENCE", 0)
    verdicts, examine = [], Queues.examine

    async def note_verdict(self, tasks):
        try:
            verdicts.append(await examine(self, tasks))
        except Unavailable as verdict:
            verdicts.append(verdict)

    monkeypatch.setattr(Queues, "examine", note_verdict)
    await (await tw.executor({"task": succeed})).kill()
    await tw.sql("UPDATE executors SET lease_until = now() + interval '1 hour'")
    await tw.create(type="task")
    await eventually(lambda: None in verdicts)


async def test_a_lost_claim_beside_a_free_slot_does_not_wait_out_its_long_gap(tw):
    await tw.executor({"task": succeed})
    job = await tw.create(type="task", schedule={"delay": "1h"})
    await tw.sql(
        "UPDATE fires SET state = 'leased', fence = nextval('fences'), due_at = now(),"
        " lease = 30, lease_until = now() + interval '1 hour'"
    )
    await tw.until(job, status="SUCCEEDED")


async def test_claims_are_published_again_as_soon_as_nats_is_back(postgres_url, tmp_path):
    with NatsServer(tmp_path) as server:
        async with Installation(postgres_url, server.url) as tw:
            await tw.start_node()
            await tw.executor({"task": succeed})
            job = await tw.create(type="task", paused=True)
            await asyncio.to_thread(server.stop)
            await tw.sql(
                """UPDATE fires SET state = 'leased', fence = nextval('fences'), lease = 30,
                    lease_until = now() + interval '1 hour';"""
            )
            await tw.sql("UPDATE executors SET lease_until = now() + interval '1 hour'")
            await asyncio.sleep(2 * queue_keeper.INTERVAL + 1)  # so that the keeper notices
            await asyncio.to_thread(server.start)
            await tw.until(job, status="SUCCEEDED")
