"""What callers and probes see while a server is away."""

import asyncio
import shutil

import pytest

from tests.support.installation import Installation, eventually
from tests.support.requests import problem
from tickwheel.cli.embedded import NatsServer, PostgresServer


@pytest.fixture
def postgres(tmp_path):
    with PostgresServer(tmp_path) as server:
        yield server
    shutil.rmtree(server.data)


async def readiness_becomes(tw, url, status, **parts):
    async def probe():
        async with tw.http.get(f"{url}/readyz") as reply:
            return reply.status == status and parts.items() <= (await reply.json()).items()

    await eventually(probe)


async def test_without_postgres_callers_are_told_to_retry_and_nothing_is_lost(postgres, nats_url):
    async with Installation(postgres.url, nats_url) as tw:
        receiver = await tw.receiver()
        await tw.start_node()
        earlier = await tw.create(target=receiver.url, schedule={"delay": 1})
        await asyncio.to_thread(postgres.stop)

        job, key = {"target": receiver.url}, {"Idempotency-Key": "one"}
        for reply in (
            await tw.request("POST", "/v1/jobs", job, headers=key),
            await tw.request("GET", "/v1/jobs"),
        ):
            assert problem(reply, 503)["code"] == "unavailable"
            assert int(reply.headers["Retry-After"]) >= 1
        await readiness_becomes(tw, tw.url, 503, postgres=False, nats=True)
        assert (await tw.request("GET", "/healthz")).status == 200
        assert b"tickwheel_postgres_up 0.0" in (await tw.request("GET", "/metrics")).body

        await asyncio.to_thread(postgres.start)
        await readiness_becomes(tw, tw.url, 200, postgres=True)
        later = await tw.post("/v1/jobs", job, headers=key)
        for each in (earlier, later):
            await tw.until(each, status="SUCCEEDED")
        assert len(await tw.all("/v1/jobs")) == 2


async def test_without_nats_jobs_are_accepted_and_run_on_a_new_empty_one(idle, receiver, tmp_path):
    with NatsServer(tmp_path) as server:
        scheduler = await idle.start_node(nats_url=server.url, roles="scheduler,webhooks")
        await idle.start_node(nats_url=server.url, roles="gateway")
        await asyncio.to_thread(server.stop)
        shutil.rmtree(tmp_path / "jetstream")
        await readiness_becomes(idle, idle.url, 200, nats=False)
        await readiness_becomes(idle, scheduler.subject.url, 503, nats=False)

        job = await idle.create(target=receiver.url)
        await asyncio.to_thread(server.start)
        await idle.until(job, status="SUCCEEDED")
        assert len(receiver.requests) == 1
