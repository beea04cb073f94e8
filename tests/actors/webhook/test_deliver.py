import asyncio
import gzip
import json
import re
import socket
import threading
import tracemalloc
import zlib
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
        f"00-{trace_id_of(attempt.fire_id)}-[0-9a-f]{{16}}-00", request.headers["traceparent"]
    )
    expected = {
        "host": f"127.0.0.1:{server.port}",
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


ODD_HEADERS = {
    "long": b"Content-Security-Policy: " + b"a" * 100_000,
    "many": b"\r\n".join(b"X-%d: 1" % n for n in range(2000)),
    "space in a name": b"X Y : 1",
    "no colon": b"nonsense",
    "control characters": b"X: \x00\x01\x7f\xff",
    "folded": b"X: 1\r\n 2",
    "twice the length": b"Content-Length: 2",
    "twice the type": b"Content-Type: a/b\r\nContent-Type: c/d",
    "bad cookie": b"Set-Cookie: \xff,;=;=",
}


@pytest.mark.parametrize("header", ODD_HEADERS.values(), ids=ODD_HEADERS)
async def test_no_header_hides_the_status_or_the_body(serve, deliver, header):
    rest = b" X\r\n%b\r\nRetry-After: 7\r\nContent-Length: 2\r\n\r\nok" % header
    server = await serve(b"HTTP/1.1 200" + rest, b"HTTP/1.1 503" + rest)
    success, failure = [await deliver(call(server.url)) for _ in range(2)]
    assert (success.status, success.result) == ("SUCCEEDED", '{"status":200,"body":"ok"}')
    assert (failure.error_code, failure.retry_no_sooner) == ("http_503", 7)
    assert server.seen[0].over is server.seen[1].over


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
ODD_REPLIES = {
    "204 with a body": (reply(204, b"done"), ""),
    "204 with a body to come": (reply(204, b"", length=4), ""),
    "more than the length": (reply(200, b"ok and more", length=2), "ok"),
    "bare line feeds": (b"HTTP/1.1 200\nContent-Length: 2\n\nok", "ok"),
    "another version": (b"HTTP/2 200\r\nContent-Length: 2\r\n\r\nok", "ok"),
    "interim replies": (b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 X\r\n? ?\r\n\r\n" + reply(), "ok"),
    "chunks and a length": (CHUNKED + b"Content-Length: 9\r\n\r\n2\r\nok\r\n0\r\n\r\n", "ok"),
    "broken chunks": (CHUNKED + b"\r\nnot a chunk\r\n", ""),
    "no number as length": (b"HTTP/1.1 200 OK\r\nContent-Length: two\r\n\r\nok", "ok"),
    "a head without end": (b"HTTP/1.1 200 OK\r\nX: " + b"a" * 2**20, ""),
    "a head that stalls": (b"HTTP/1.1 200 OK\r\nX: 1\r\n", ""),
}


@pytest.mark.parametrize(("sent", "body"), ODD_REPLIES.values(), ids=ODD_REPLIES)
async def test_a_2xx_succeeds_whatever_follows_and_so_does_the_next(serve, deliver, sent, body):
    server = await serve(sent)
    outcome = await deliver(call(server.url, timeout=0.4))
    assert (outcome.status, json.loads(outcome.result)["body"]) == ("SUCCEEDED", body)
    assert (await deliver(call(server.url))).result == '{"status":200,"body":"ok"}'


@pytest.mark.parametrize(
    ("sent", "result"),
    [
        (b"HTTP/1.1 100 Go\r\n\r\n" + reply(), {"status": 200, "body": "ok"}),
        (b"HTTP/1.0 200 OK\r\n\r\nok", {"status": 200, "body": "ok"}),
        (b"HTTP/1.1 200 OK\r\nX", {"status": 200, "body": "", "truncated": True}),
    ],
)
async def test_a_reply_may_come_byte_by_byte_and_end_with_its_connection(deliver, sent, result):
    async def drip(reader, writer):
        await reader.readuntil(b"null")
        for byte in sent:
            writer.write(bytes([byte]))
            await asyncio.sleep(0.001)
        writer.close()

    async with await asyncio.start_server(drip, "127.0.0.1", 0) as server:
        outcome = await deliver(call(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"))
    assert json.loads(outcome.result) == result


@pytest.mark.parametrize(
    ("coding", "sent", "stored"),
    [
        ("GZIP", gzip.compress(b"fine", mtime=0), {"body": "fine"}),
        ("deflate", zlib.compress(b"fine"), {"body": "fine"}),
        ("deflate", zlib.compress(b"fine", wbits=-15), {"body": "fine"}),
        ("gzip", gzip.compress(b"fine", mtime=0)[:-8], {"body": "fine", "truncated": True}),
        ("gzip", b"plain", {"body": "plain"}),
        ("br", b"\x8b\x01\x80fine\x03", {"body": "", "truncated": True}),
    ],
)
async def test_a_compressed_body_is_stored_readable(serve, deliver, coding, sent, stored):
    server = await serve(reply(200, sent, f"Content-Encoding: {coding}"))
    assert json.loads((await deliver(call(server.url))).result) == {"status": 200} | stored


async def test_no_more_is_inflated_than_is_kept(serve, deliver):
    server = await serve(reply(200, gzip.compress(b"a" * 2 * 10**7), "Content-Encoding: gzip"))
    tracemalloc.start()
    try:
        result = json.loads((await deliver(call(server.url))).result)
        assert tracemalloc.get_traced_memory()[1] < 3 * 10**6
    finally:
        tracemalloc.stop()
    assert (result["body"], result["truncated"]) == ("a" * MAX_BODY_BYTES, True)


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


@pytest.mark.parametrize(
    "fields",
    [
        {"headers": {"X": "hunter2\r\nY: 1"}},
        {"headers": {"X: 1\r\nY": "1"}},
        {"headers": {"X": "\ud800"}},
        {"method": "GET / HTTP/1.1\r\nX:"},
    ],
)
async def test_a_head_that_cannot_be_sent_fails_for_good(serve, deliver, fields):
    server = await serve()
    outcome = await deliver(call(server.url, **fields))
    assert (outcome.error_code, outcome.retry, server.seen) == ("invalid_request", False, [])


async def test_the_reply_to_a_head_request_has_no_body_whatever_its_length(serve, deliver):
    server = await serve(reply(200, b"", length=5))
    assert (await deliver(call(server.url, method="HEAD"))).result == '{"status":200,"body":""}'
    assert "content-length" not in server.seen[0].headers


@pytest.mark.parametrize("answers", [True, False])
async def test_what_a_receiver_has_not_taken_is_dropped_with_the_connection(deliver, answers):
    size, accepted = 2**25, asyncio.Queue()
    async with await asyncio.start_server(
        lambda *ends: accepted.put_nowait(ends), "127.0.0.1", 0
    ) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        sending = asyncio.create_task(deliver(call(url, b"1" * size)))
        reader, writer = await accepted.get()
        await reader.readline()
        if answers:
            writer.write(reply(413))
            assert (await sending).error_code == "http_413"
        else:
            sending.cancel()
            await asyncio.wait([sending])
        assert len(await reader.read()) < size
        writer.close()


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
