"""Tracing in a real `tickwheel serve`."""

import asyncio
import socket
import sys
from contextlib import suppress

import aiohttp

from tests.support.collector import collector
from tests.support.installation import eventually


async def test_a_fire_with_two_attempts_is_one_trace_that_the_webhook_joins(idle, receiver):
    statuses, callers_trace = [503, 200], "ab" * 16
    receiver.respond = lambda _: statuses.pop(0)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    idle.url = f"http://127.0.0.1:{port}"

    async def is_ready():
        with suppress(aiohttp.ClientError):
            return (await idle.request("GET", "/readyz")).status == 200

    with collector() as otlp:
        environment = idle.environment(port=port) | {"OTEL_EXPORTER_OTLP_ENDPOINT": otlp.url}
        node = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "tickwheel.cli", "serve", env=environment
        )
        try:
            await eventually(is_ready)
            job = await idle.post(
                "/v1/jobs",
                {"target": receiver.url, "backoff": {"initial": "10ms"}},
                headers={"traceparent": f"00-{callers_trace}-{'cd' * 8}-01"},
            )
            trace_id = (await idle.finished(job))["lastRun"]["traceId"]
        finally:
            node.terminate()
            await node.wait()

    root, *attempts = [span for span in otlp.spans if span.trace_id == trace_id]
    [request] = [span for span in otlp.spans if span.trace_id == callers_trace]
    assert root.links == [(callers_trace, request.span_id)]
    assert [span.parent_id for span in attempts] == [root.span_id] * 2
    assert [span.attributes["tickwheel.status"] for span in attempts] == ["FAILED", "SUCCEEDED"]
    assert [sent.headers["traceparent"] for sent in receiver.requests] == [
        f"00-{trace_id}-{span.span_id}-01" for span in attempts
    ]
