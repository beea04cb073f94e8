import asyncio
import gzip
import json
import re
import socket
import threading
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from ipaddress import ip_network
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook as Verifier

from tests.support.attempts import JOB_ID, an_attempt
from tickwheel.actors.webhook.deliver import MAX_BODY_BYTES, MAX_RETRY_AFTER, Webhooks
from tickwheel.domain.ids import trace_id_of
from tickwheel.domain.problems import Unavailable
from tickwheel.domain.webhook.signing import new_secret
from tickwheel.domain.wire import MAX_RESULT_BYTES, Webhook

SECRET = new_secret()
LOOPBACK = [ip_network("127.0.0.1/32")]
HANG_UP = b""


def reply(status=200, body=b"ok", *headers, length=None):
    head = [f"HTTP/1.1 {status} X", f"Content-Length: {length or len(body)}", *headers, "", ""]
    return "\r\n".join(head).encode() + body


def call(target, payload=b"null", method="POST", headers=None, **fields):
    return an_attempt(payload, task="webhook", webhook=Webhook(target, method, headers), **fields)


async def secrets(tenant):
    return [SECRET]


@pytest.fixture
async def deliver():
    async with Webhooks(LOOPBACK, secrets, 100) as webhooks:
        yield webhooks.deliver


@pytest.fixture
async def serve():
    """Starts a server that sends the given bytes, one item per request, and then 200s."""

    async def start(*replies):
        seen, left = [], list(replies)

        async def answer(reader, writer):
            stack.callback(writer.close)
            while line := await reader.readline():
                head = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                pairs = [header.split(": ", 1) for header in head]
                headers = {name.lower(): value for name, value in pairs}
                assert len(headers) == len(pairs)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                seen.append(SimpleNamespace(line=line, headers=headers, body=body, over=writer))
                if (data := left.pop(0) if left else reply()) == HANG_UP:
                    break
                writer.write(data)
            writer.close()

        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        stack.callback(server.close)
        port = server.sockets[0].getsockname()[1]
        return SimpleNamespace(url=f"http://127.0.0.1:{port}", port=port, seen=seen)

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
def names(monkeypatch):
    """Answers lookups from this dict of functions, so that no test asks a real name server."""
    table, real = {}, socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest: real(table.get(host, lambda: host)(), *rest)
    )
    return table


async def test_the_payload_arrives_byte_for_byte_signed_and_described(serve, deliver):
    server, payload = await serve(), b'{ "n":9223372036854775807, "s":"\\u0000\xc3\xa9" }'
    attempt = call(server.url, payload, attempt=3)
    outcome = await deliver(attempt)
    assert (outcome.status, outcome.result) == ("SUCCEEDED", '{"status":200,"body":"ok"}')
    [request] = server.seen
    assert request.body == payload
    assert Verifier(SECRET).verify(request.body, request.headers)["n"] == 2**63 - 1
    assert re.fullmatch(
        f"00-{trace_id_of(attempt.fire_id)}-[0-9a-f]{{16}}-01", request.headers["traceparent"]
    )
    expected = {
        "content-type": "application/json",
        "webhook-id": attempt.fire_id,
        "idempotency-key": attempt.fire_id,
        "tickwheel-job-id": JOB_ID,
        "tickwheel-scheduled-for": "2027-03-01T09:00:00Z",
        "tickwheel-attempt": "3",
        "tickwheel-fence": "41",
    }
    assert request.headers.items() >= expected.items()


async def test_the_jobs_method_and_headers_are_used(serve, deliver):
    server = await serve()
    headers = {"content-type": "text/plain", "Authorization": "Bearer é", "USER-AGENT": "mine"}
    await deliver(call(server.url, method="PUT", headers=headers))
    assert server.seen[0].line == b"PUT / HTTP/1.1\r\n"
    assert server.seen[0].headers.items() >= {(k.lower(), v) for k, v in headers.items()}


async def test_a_get_without_a_payload_has_no_body_and_still_verifies(serve, deliver):
    server = await serve()
    await deliver(call(server.url, method="GET"))
    assert server.seen[0].body == b""
    Verifier(SECRET).verify(b"", server.seen[0].headers, json_parse=False)


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%2Fb/%7e?sig=a%3Ab%2f&x=1+2", "/a%2Fb/%7e?sig=a%3Ab%2f&x=1+2"),
        ("?x=1", "/?x=1"),
        ("/é b#part", "/%C3%A9%20b"),
    ],
)
async def test_a_url_is_quoted_only_where_it_must_be(serve, deliver, written, sent):
    server = await serve()
    await deliver(call(server.url + written))
    assert server.seen[0].line.split()[1].decode() == sent


@pytest.mark.parametrize(("status", "retry"), [(400, True), (410, False), (503, True), (599, True)])
async def test_a_failure_keeps_the_reply_and_only_410_is_final(serve, deliver, status, retry):
    outcome = await deliver(call((await serve(reply(status, b"why"))).url))
    assert (outcome.status, outcome.error_code, outcome.retry) == (
        "FAILED",
        f"http_{status}",
        retry,
    )
    assert json.loads(outcome.result) == {"status": status, "body": "why"}


async def test_redirects_are_not_followed_and_cookies_not_kept(serve, deliver):
    server = await serve(reply(307, b"", "Location: /elsewhere", "Set-Cookie: session=1"))
    attempt = call(f"http://localhost:{server.port}")
    assert "redirects are not followed" in (await deliver(attempt)).error
    await deliver(attempt)
    assert ["cookie" in request.headers for request in server.seen] == [False, False]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("1.5", 1.5),
        ("9" * 400, MAX_RETRY_AFTER),
        (format_datetime(datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=1), True), 3600),
        ("Fri Jan  1 00:01:00 2027", 60),
        ("Thu, 01 Jan 1970 00:00:00 GMT", 0),
        ("soon", None),
        ("²", None),
        ("-5", None),
    ],
)
async def test_retry_after_is_read_as_seconds_or_a_date(serve, deliver, value, seconds):
    attempt = call((await serve(reply(429, b"", f"Retry-After: {value}"))).url)
    attempt.started_at = datetime(2027, 1, 1, tzinfo=UTC)
    assert (await deliver(attempt)).retry_no_sooner == seconds


@pytest.mark.parametrize("byte", [b"a", b"\0", b"\xff"])
async def test_only_the_start_of_an_endless_body_is_read(serve, deliver, byte):
    server = await serve(reply(200, byte * 3 * MAX_BODY_BYTES, length=10**12))
    outcome = await deliver(call(server.url))
    result = json.loads(outcome.result)
    assert (outcome.status, result["truncated"]) == ("SUCCEEDED", True)
    assert set(result["body"]) == {byte.decode(errors="replace")}
    assert len(outcome.result.encode()) <= MAX_RESULT_BYTES
    await deliver(call(server.url))
    assert server.seen[0].over is not server.seen[1].over


async def test_a_body_that_stalls_does_not_undo_a_success(serve, deliver):
    server = await serve(reply(200, b"sta", length=100))
    outcome = await deliver(call(server.url, timeout=0.4))
    assert json.loads(outcome.result) == {"status": 200, "body": "sta", "truncated": True}


async def test_a_compressed_body_is_not_inflated(serve, deliver):
    server = await serve(reply(200, gzip.compress(b"a" * 10**6), "Content-Encoding: gzip"))
    assert "aaaa" not in (await deliver(call(server.url))).result
    assert server.seen[0].headers["accept-encoding"] == "identity"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "inner.test"])
async def test_loopback_is_refused_for_good_unless_allowed(serve, names, host):
    server, names["inner.test"] = await serve(), lambda: "127.0.0.1"
    async with Webhooks([], secrets, 1) as webhooks:
        outcome = await webhooks.deliver(call(f"http://{host}:{server.port}"))
    assert (outcome.error_code, outcome.retry, server.seen) == ("address_refused", False, [])
    assert "TICKWHEEL_ALLOW_TARGETS" in outcome.error


async def test_failures_to_get_a_reply_are_named_and_show_no_secret(serve, deliver, names):
    def unknown():
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    async def not_tls(reader, writer):
        writer.write(reply(400))
        await reader.read()
        writer.close()

    names["unknown.test"] = unknown
    plain = await asyncio.start_server(not_tls, "127.0.0.1", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        targets = {
            "connection_failed": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "dns_failed": "http://unknown.test",
            "tls_failed": f"https://127.0.0.1:{plain.sockets[0].getsockname()[1]}",
            "connection_lost": (await serve(HANG_UP)).url,
            "invalid_reply": (await serve(b"X-Key: hunter2\r\n\r\n")).url,
        }
        for code, url in targets.items():
            outcome = await deliver(call(f"{url}/hunter2?key=hunter2", headers={"X": "hunter2"}))
            assert (outcome.status, outcome.error_code, outcome.retry) == ("FAILED", code, True)
            assert "hunter2" not in outcome.error
    plain.close()


async def test_a_header_that_cannot_be_sent_fails_for_good(serve, deliver):
    outcome = await deliver(call((await serve()).url, headers={"X": "hunter2\r\nY: 1"}))
    assert (outcome.error_code, outcome.retry) == ("invalid_request", False)


async def test_a_kept_connection_that_the_server_closed_costs_no_attempt(serve, deliver):
    server = await serve(reply(), HANG_UP)
    outcomes = [await deliver(call(server.url)) for _ in range(2)]
    assert [outcome.status for outcome in outcomes] == ["SUCCEEDED"] * 2
    first, stale, again = server.seen
    assert first.over is stale.over is not again.over


@pytest.mark.parametrize("method", ["POST", "PUT"])
async def test_a_request_dropped_on_a_new_connection_is_not_sent_again(serve, deliver, method):
    server = await serve(HANG_UP)
    assert (await deliver(call(server.url, method=method))).error_code == "connection_lost"
    assert len(server.seen) == 1


async def test_hanging_lookups_delay_no_other_host(serve, deliver, names):
    server, release = await serve(), threading.Event()
    names.update({f"{n}.dead.test": release.wait for n in range(50)})
    hanging = [asyncio.create_task(deliver(call(f"http://{name}:{server.port}"))) for name in names]
    names["alive.test"] = lambda: "127.0.0.1"
    try:
        await asyncio.sleep(0)
        outcome = await asyncio.wait_for(deliver(call(f"http://alive.test:{server.port}")), 30)
        assert outcome.status == "SUCCEEDED"
        assert not any(task.done() for task in hanging)
    finally:
        for task in hanging:
            task.cancel()
        await asyncio.wait(hanging)
        release.set()


async def test_an_outage_of_the_secrets_is_waited_out(serve):
    outages = [Unavailable("Postgres is away")]

    async def flaky(tenant):
        if outages:
            raise outages.pop()
        return [SECRET]

    async with Webhooks(LOOPBACK, flaky, 1) as webhooks:
        assert (await webhooks.deliver(call((await serve()).url))).status == "SUCCEEDED"
