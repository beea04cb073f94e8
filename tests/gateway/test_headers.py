"""Conditions, idempotency keys and HEAD, as HTTP defines them."""

import asyncio
import re

from tests.support.requests import LATER
from tickwheel.gateway.routes import ROUTES

ABSENT, PRESENT = {"If-None-Match": "*"}, {"If-Match": "*"}


async def test_a_star_asks_whether_the_thing_exists(tw):
    for path, body in {
        "/v1/jobs/n": LATER,
        "/v1/jobs/batch": {"jobs": [LATER | {"name": "b"}]},
        "/v1/limits/n": {"rate": 1},
        "/v1/alerts/n": {"target": (await tw.receiver()).url},
    }.items():
        assert (await tw.request("PUT", path, body, headers=PRESENT)).status == 412
        racing = [tw.request("PUT", path, body, headers=ABSENT) for _ in range(3)]
        assert [reply.status for reply in await asyncio.gather(*racing)].count(412) == 2
        assert (await tw.request("PUT", path, body, headers=PRESENT)).status == 200
    for path in ("/v1/jobs/n", "/v1/limits/n", "/v1/alerts/n"):
        assert (await tw.request("DELETE", path, headers=ABSENT)).status == 412


async def test_conditions_hold_over_nats_too(ask):
    tags = [{"If-None-Match": '"7", W/"1"'}, {"If-None-Match": '"7"'}]
    replies = [
        await ask("put", LATER | {"name": "n", "payload": n}, headers)
        for n, headers in enumerate([PRESENT, ABSENT, ABSENT, *tags])
    ]
    assert [reply.error for reply in replies] == [412, None, 412, 412, None]
    assert replies[-1].body["version"] == 2


async def test_a_key_is_the_same_in_quotes_even_if_it_was_stored_with_them(tw):
    async def create(key, payload=1):
        body, headers = LATER | {"payload": payload}, {"Idempotency-Key": key}
        return (await tw.request("POST", "/v1/jobs", body, headers=headers)).json.get("jobId")

    first, second = await create('"a"'), await create("b", 2)
    assert first == await create("a") is not None
    await tw.sql("""UPDATE idempotency_keys SET key = '"a"' WHERE key = 'a'""")
    assert [await create('"a"'), await create("a"), await create("a", 2)] == [first, first, None]
    await tw.sql("UPDATE idempotency_keys SET key = 'a' WHERE key = 'b'")
    assert [await create('"a"'), await create("a", 2)] == [first, second]


async def test_head_answers_as_get_does_without_the_body(tw):
    await tw.put("/v1/jobs/n", LATER)
    await tw.put("/v1/limits/n", {"rate": 1})
    paths = [re.sub(r"\{\w+\}", "n", r.path) for r in ROUTES.values() if r.method == "GET"]
    for path in [*paths, "/jobs", "/metrics", "/docs", "/openapi.json", "/", "/ui/sign-in"]:
        got, head = [await tw.request(method, path) for method in ("GET", "HEAD")]
        assert (head.status, head.body) == (got.status, b""), path
        assert int(head.headers["Content-Length"]) > 0
        assert all(head.headers.get(h) == got.headers.get(h) for h in ("ETag", "Content-Type"))
