"""Stopping, outages, faults and small NATS messages."""

import asyncio

import asyncpg
import pytest

from tests.support.installation import eventually
from tests.support.requests import LATER, problem
from tickwheel.cli.embedded import NatsServer
from tickwheel.gateway import exchange
from tickwheel.gateway.http import server
from tickwheel.store.access import tenants


@pytest.fixture(scope="module")
def nats_url(tmp_path_factory):
    with NatsServer(tmp_path_factory.mktemp("nats"), config="max_payload: 16384") as server:
        yield server.url


async def test_a_node_that_is_no_gateway_serves_only_operations(idle):
    idle.url = (await idle.start_node(roles="scheduler")).subject.url
    assert (await idle.get("/readyz"))["ready"] is True
    assert "gateway role" in problem(await idle.request("GET", "/v1/jobs"), 404)["detail"]


async def test_requests_in_flight_are_answered_when_the_node_stops(tw, ask):
    await tw.create_many([LATER | {"name": "a"}, LATER | {"name": "b"}])

    async def both_wait():
        return len(await tw.sql("SELECT FROM pg_locks WHERE NOT granted")) >= 2

    async def port_is_closed():
        try:
            _, writer = await asyncio.open_connection(*tw.url.removeprefix("http://").split(":"))
        except ConnectionError:
            return True
        return writer.close()

    holder = await asyncpg.connect(tw.postgres_url)
    await holder.execute(f'BEGIN; SELECT FROM "{tw.namespace}".jobs FOR UPDATE')
    answers = asyncio.gather(tw.post("/v1/jobs/a/pause"), ask("pause", {"jobId": "b"}))
    await eventually(both_wait)
    stopping = asyncio.create_task(tw.stop_nodes())
    await eventually(port_is_closed)
    await holder.close()
    over_http, over_nats = await answers
    assert over_http["status"] == over_nats.body["status"] == "PAUSED"
    await stopping


async def test_a_request_that_outlasts_the_drain_is_told_to_try_again(idle, monkeypatch, caplog):
    begun = asyncio.Event()

    async def hang(*_):
        begun.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(server, "DRAIN_SECONDS", 0.1)
    monkeypatch.setattr(exchange, "perform", hang)
    await idle.start_node()
    answer = asyncio.create_task(idle.request("GET", "/v1/jobs"))
    await begun.wait()
    await idle.stop_nodes()
    assert "stopping" in problem(await answer, 503)["detail"]
    assert not [record for record in caplog.records if record.exc_info]
    caplog.clear()


async def test_a_fault_is_logged_and_not_shown(tw, ask, caplog):
    await tw.sql("ALTER TABLE api_keys RENAME TO moved_keys")
    over_http = problem(await tw.request("GET", "/v1/jobs"), 500)
    over_nats = await ask("list", {})
    assert over_http == over_nats.body
    assert "api_keys" not in over_http["detail"]
    assert "GET `/v1/jobs` failed" in caplog.text
    assert '"api_keys" does not exist' in caplog.text


async def test_a_request_over_the_rate_is_told_when_to_retry(tw):
    await tenants.update_tenant(tw.db, "acme", max_request_rate=1)
    replies = await asyncio.gather(*(tw.request("GET", "/v1/jobs") for _ in range(50)))
    refused = max(replies, key=lambda reply: reply.status)
    assert problem(refused, 429)["code"] == "rate_quota"
    assert refused.headers["Retry-After"] == "1"


async def test_a_job_too_large_for_a_message_is_written_but_not_read(tw, ask):
    job = await tw.create(**LATER, payload="x" * 20_000)
    by_id = {"jobId": job["jobId"]}
    for subject, body in (("get", by_id), ("list", {})):
        answer = await ask(subject, body)
        assert (answer.error, answer.body["code"]) == (413, "answer_too_large")
    assert (await ask("pause", by_id)).body == by_id | {"abridged": True}
    assert (await tw.job(job))["status"] == "PAUSED"


async def test_a_batch_whose_ids_cannot_fit_is_refused_up_front(tw, ask):
    job = {"type": "mail", "paused": True}
    assert (await ask("batch", {"jobs": [job] * 323})).body["code"] == "answer_too_large"
    assert await tw.all("/v1/jobs") == []
    assert len((await ask("batch", {"jobs": [job] * 322})).body["items"]) == 322
