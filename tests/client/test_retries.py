"""What the clients do when the way to the API fails."""

import asyncio
import pickle
import socket

import pytest
from aiohttp import web

from tests.support.installation import serve_receiver
from tickwheel import TickwheelError
from tickwheel.client import calls

JOB = "019b0000-0000-7000-8000-000000000000"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_WAIT", 0.001)


@pytest.fixture
async def server():
    async with serve_receiver() as receiver:
        yield receiver


def problem(status, code, **headers):
    body = {"type": "about:blank", "title": "", "status": status, "code": code, "detail": "why"}
    return lambda request: web.json_response(body, status=status, headers=headers)


async def error_of(call):
    with pytest.raises(TickwheelError) as caught:
        await call
    return caught.value


async def test_a_create_whose_answer_is_lost_makes_one_job(tw, server, connect):
    async def lose_two_answers(request):
        headers = {"Idempotency-Key": request.headers["Idempotency-Key"]}
        reply = await tw.request("POST", request.path, data=request.body, headers=headers)
        return 502 if len(server.requests) < 3 else web.Response(status=201, body=reply.body)

    server.respond = lose_two_answers
    job = await connect(server.url, tw.key).create("t")
    assert len(server.requests) == 3
    assert [found["jobId"] for found in await tw.all("/v1/jobs")] == [job.job_id]


async def test_only_what_is_safe_is_sent_again_after_a_broken_connection(connect):
    requests = []

    async def hang_up(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        client = connect(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "k", retries=2)
        for call, tries in [
            (client.get(JOB), 3),
            (client.trigger(JOB), 3),
            (client.pause(JOB), 3),
            (client.put("n", "t", cron="@daily"), 3),
            (client.pause(JOB, if_version=1), 1),
            (client.put("n", "t", delay=5), 1),
            (client.put_many([{"name": "n", "schedule": {"delay": 5}}]), 1),
            (client.update(JOB, delay=5), 1),
            (client.delete_limit("n"), 1),
        ]:
            requests.clear()
            assert ((await error_of(call)).code, len(requests)) == ("unreachable", tries)


@pytest.mark.parametrize(
    ("respond", "code", "tries"),
    [
        (problem(503, "unavailable"), "unavailable", 5),
        (problem(503, "unavailable", **{"Retry-After": "3600"}), "unavailable", 1),
        (problem(429, "rate_quota"), "rate_quota", 5),
        (problem(429, "job_quota"), "job_quota", 1),
        (problem(500, "internal_error"), "internal_error", 1),
        (lambda _: web.Response(status=307, headers={"Location": "/x"}), "unexpected_answer", 1),
        (lambda _: web.Response(text="<html>"), "unexpected_answer", 1),
    ],
)
async def test_an_answer_decides_whether_to_try_again(server, connect, respond, code, tries):
    server.respond = respond
    error = await error_of(connect(server.url, "k").create("t"))
    assert (error.code, len(server.requests)) == (code, tries)


async def test_retry_after_is_obeyed_and_the_error_keeps_the_key(server, connect):
    server.respond = problem(503, "unavailable", **{"Retry-After": "1"})
    error = await error_of(connect(server.url, "k", retries=1).create("t"))
    first, second = server.requests
    assert second.at - first.at >= 0.99
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.status) == ("why", 503)
    assert copy.idempotency_key == first.headers["Idempotency-Key"]


async def test_a_silent_server_and_a_closed_port_are_unreachable(server, connect):
    server.respond = lambda request: asyncio.Event().wait()
    error = await error_of(connect(server.url, "k", timeout=0.5, retries=0).get(JOB))
    assert (error.code, error.status) == ("unreachable", None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        error = await error_of(connect(url, "k").update(JOB, name="n"))
    assert error.detail.startswith(f"no answer from {url}: cannot connect")


async def test_mistakes_in_arguments_send_nothing(server, connect):
    client = connect(server.url, "k")
    for name in ("", "..", "a/runs", "batch"):
        assert (await error_of(client.cancel(name))).code == "invalid"
    with pytest.raises(TypeError, match="did you mean 'max_retries'"):
        await client.create("t", max_retry=1)
    with pytest.raises(TypeError, match="a job, its id or its name"):
        await client.cancel(None)
    with pytest.raises(TypeError, match="cannot be written as JSON"):
        await client.create("t", payload=object())
    assert not server.requests
