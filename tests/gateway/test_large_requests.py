"""No request, however large or slow, takes a node from the others."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import asyncpg
import pytest

from tests.support.installation import PATIENCE, eventually
from tests.support.requests import LATER, problem
from tickwheel.gateway.http import connection
from tickwheel.gateway.service import access, room
from tickwheel.store.access import tenants

MIB = 1024 * 1024
HEALTH = b"GET /healthz HTTP/1.1\r\n"


@asynccontextmanager
async def sent(tw, data):
    reader, writer = await asyncio.open_connection(*tw.url.removeprefix("http://").split(":"))
    writer.write(data)
    try:
        async with asyncio.timeout(PATIENCE):
            yield reader, writer
    finally:
        writer.transport.abort()


async def status(reader):
    return int((await reader.readuntil(b"\r\n\r\n")).split()[1])


async def status_of(tw, data):
    async with sent(tw, data) as (reader, _):
        return await status(reader)


def post(tw, *headers):
    lines = ("POST /v1/jobs HTTP/1.1", f"Authorization: Bearer {tw.key}", *headers, "", "")
    return "\r\n".join(lines).encode()


@pytest.mark.parametrize("connection_header", ["Upgrade, HTTP2-Settings", "Upgrade, close"])
@pytest.mark.parametrize("chunked", [False, True])
async def test_an_offer_to_upgrade_does_not_cost_the_body(tw, connection_header, chunked):
    body = json.dumps({"type": "greet"}).encode()
    framing = f"Content-Length: {len(body)}"
    if chunked:
        framing, body = "Transfer-Encoding: chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    offer = f"Connection: {connection_header}", "Upgrade: h2c", framing
    assert await status_of(tw, post(tw, *offer) + body) == 201
    async with sent(tw, post(tw, *offer, "Expect: 100-continue")) as (reader, writer):
        assert await status(reader) == 100
        writer.write(body)
        assert await status(reader) == 201


async def test_a_head_is_bounded(tw):
    largest = (HEALTH + b"Cookie: ").ljust(64 * 1024 - 4, b"a")
    assert await status_of(tw, largest + b"\r\n\r\n") == 200
    for head in (
        largest + b"a\r\n\r\n",
        HEALTH + b"Cookie: " + b"a" * MIB,
        HEALTH + b"a: b\r\n" * 20_000,
        b"GET /v1/jobs?" + b"a=b&" * 20_000,
        post(tw, "Transfer-Encoding: chunked") + b"1\r\n{\r\n0\r\nTrailer: " + b"a" * MIB,
    ):
        assert await status_of(tw, head) == 431
    async with sent(tw, b"") as (reader, writer):
        for _ in range(3):
            writer.write(largest + b"\r\n\r\n")
            assert await status(reader) == 200
            await reader.readuntil(b"}")


async def test_requests_may_be_sent_ahead_but_not_without_end(tw):
    async with sent(tw, (HEALTH + b"\r\n") * 50) as (reader, _):
        for _ in range(50):
            await reader.readuntil(b'{"alive":true}')
    async with sent(tw, (HEALTH + b"\r\n") * 2000) as (reader, _):
        with suppress(ConnectionError):
            assert (await reader.read()).count(b"alive") < 2000


async def test_a_request_must_keep_coming(tw, monkeypatch):
    monkeypatch.setattr(connection, "TRANSFER_SECONDS", 0.2)
    assert await status_of(tw, HEALTH + b"Cookie: a") == 408
    assert await status_of(tw, post(tw, "Content-Length: 100") + b"{") == 408
    body = json.dumps(LATER).encode().ljust(MIB)
    async with sent(tw, post(tw, f"Content-Length: {MIB}") + body[:-1]) as (reader, writer):
        # Once this later request has run out of time, the other lives on what it has earned.
        assert await status_of(tw, HEALTH) == 408
        writer.write(body[-1:])
        assert await status(reader) == 201


async def test_large_requests_wait_for_room_or_are_shed(tw, monkeypatch):
    other, large = await tw.tenant("other"), LATER | {"payload": "x" * 200_000}
    padded = json.dumps(LATER).encode().ljust(8 * MIB)
    upload = post(tw, f"Content-Length: {8 * MIB}", "Expect: 100-continue")
    async with sent(tw, upload) as (first, _), sent(tw, upload) as (second, _):
        assert await status(first) == await status(second) == 100
        with monkeypatch.context() as patch:
            patch.setattr(room, "WAIT_SECONDS", 0.05)
            shed = await tw.request("POST", "/v1/jobs", data=padded)
        assert problem(shed, 503)["code"] == "unavailable"
        assert shed.headers["Retry-After"] == "1"
        await tw.create(**LATER)
        await other.create(**large)
        waiting = asyncio.create_task(tw.post("/v1/jobs", data=padded))
        await tw.get("/v1/jobs")
        assert not waiting.done()
    await waiting


async def test_many_pages_at_once_are_all_answered(tw):
    await tw.create(**LATER)
    pages = await asyncio.gather(*(tw.get("/v1/jobs", limit=1000) for _ in range(30)))
    assert [len(page["items"]) for page in pages] == [1] * 30


async def test_a_form_that_needs_no_key_is_small(tw):
    assert (await tw.request("POST", "/ui/sign-in", data=b"key=" + b"%41" * 30_000)).status == 413


async def test_a_crowded_message_is_refused(tw, ask):
    answer = await ask("update", b'{"jobId":"a","labels":[' + b"0," * 300_000 + b"0]}")
    assert (answer.error, answer.body["code"]) == (413, "too_large")


@pytest.mark.parametrize("quota", [None, 10])
async def test_a_locked_tenant_holds_up_no_other(tw, quota):
    other = await tw.tenant("other")
    await tenants.update_tenant(tw.db, "acme", max_active_jobs=20)
    await tenants.update_tenant(tw.db, "other", max_active_jobs=quota)

    async def several_wait():
        return len(await tw.sql("SELECT FROM pg_locks WHERE NOT granted")) > access.QUOTA_TURNS

    holder = await asyncpg.connect(tw.postgres_url)
    try:
        await holder.execute(
            f"BEGIN; SELECT FROM \"{tw.namespace}\".tenants WHERE name = 'acme' FOR NO KEY UPDATE"
        )
        # More of them than the pool has connections.
        puts = [tw.put(f"/v1/jobs/job-{number}", LATER) for number in range(15)]
        held_up = [asyncio.create_task(write) for write in (tw.create(**LATER), *puts)]
        await eventually(several_wait)
        await other.create(**LATER)
        assert not any(write.done() for write in held_up)
    finally:
        await holder.close()
    await asyncio.gather(*held_up)
