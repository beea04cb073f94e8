"""Webhook jobs, from the API to a receiver and back into history."""

import asyncio
from datetime import datetime

from aiohttp import web
from standardwebhooks import Webhook


async def test_a_payload_arrives_as_sent_with_a_signature_that_verifies(tw, receiver):
    payload = b'{"text": "a\\u0000b",  "id":9223372036854775809}'
    body = b'{"target": "%s", "payload": %s}' % (receiver.url.encode(), payload)
    job = await tw.post("/v1/jobs", data=body)
    run = (await tw.finished(job))["lastRun"]
    [request] = receiver.requests
    assert request.body == payload
    assert Webhook(tw.secret).verify(request.body, dict(request.headers))["text"] == "a\0b"
    assert request.headers["webhook-id"] == run["fireId"]
    assert run["traceId"] in request.headers["traceparent"]
    assert run["result"] == {"status": 200, "body": ""}


async def test_nul_and_invalid_utf8_in_a_reply_reach_history(tw, receiver):
    receiver.respond = lambda _: web.Response(status=410, body=b"a\0b\xff\xed\xa0\x80")
    job = await tw.create(target=receiver.url)
    await tw.until(job, status="FAILED")
    [run] = await tw.runs(job)
    assert run["errorCode"] == "http_410"
    assert run["result"]["body"].startswith("a\0b\ufffd")


async def test_a_retry_honours_retry_after_and_keeps_the_webhook_id(tw, receiver):
    replies = [web.Response(status=429, headers={"Retry-After": "1"}), 204]
    receiver.respond = lambda _: replies.pop(0)
    job = await tw.create(target=receiver.url, backoff={"initial": "10ms"})
    await tw.until(job, status="SUCCEEDED")
    first, second = await tw.runs(job)
    wait = datetime.fromisoformat(second["startedAt"]) - datetime.fromisoformat(first["startedAt"])
    assert wait.total_seconds() >= 1
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1


async def test_a_target_that_hangs_times_out(tw, receiver):
    receiver.respond = lambda _: asyncio.Event().wait()
    job = await tw.create(target=receiver.url, timeout="200ms", maxRetries=0)
    run = (await tw.finished(job))["lastRun"]
    assert (run["status"], run["errorCode"]) == ("TIMED_OUT", "timeout")
