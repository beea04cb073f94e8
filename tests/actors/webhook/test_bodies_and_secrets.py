"""A job's `body` and `signingSecret`, from the API to a receiver."""

import json
import logging
from base64 import b64encode
from datetime import timedelta

import nats
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.command_line import tickwheel
from tickwheel.domain.webhook.signing import new_secret
from tickwheel.store.access import tenants

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
LATER = {"target": "http://127.0.0.1:9/", "schedule": {"every": "1y"}}
MASK = "********"
MOST = 256 * 1024


def verifies(secret, request):
    try:
        Webhook(secret).verify(request.body, dict(request.headers), json_parse=False)
    except WebhookVerificationError:
        return False
    return True


async def fired(tw, receiver, job):
    before = len(receiver.requests)
    await tw.post(f"/v1/jobs/{job['jobId']}/trigger")
    return (await receiver.received(before + 1))[-1]


async def refusal(tw, status=422, **fields):
    reply = await tw.request("POST", "/v1/jobs", fields)
    assert reply.status == status, reply.body
    return reply.json


async def test_a_body_arrives_as_it_is_and_is_what_is_signed(tw, receiver):
    bodies = ["a=1&b=%22", "", "null", '\ufeff<a b="é😀">\0\\\r\n', "," * MOST, "\0" * (MOST // 6)]
    jobs = [{"target": f"{receiver.url}/{n}", "body": body} for n, body in enumerate(bodies)]
    for job, body in zip(await tw.create_many(jobs), bodies, strict=True):
        assert (job["body"], job["payload"], job["warnings"]) == (body, None, [])
        assert (await tw.until(job, status="SUCCEEDED"))["body"] == body
    for request in receiver.requests:
        assert request.body == bodies[int(request.path[1:])].encode()
        assert request.headers["Content-Length"] == str(len(request.body))
        assert request.headers.getall("Content-Type") == ["text/plain; charset=utf-8"]
        assert verifies(tw.secret, request)


async def test_a_get_carries_its_body_under_the_given_type(tw, receiver):
    await tw.create(target=receiver.url, method="GET", body="null", headers={"content-type": "a/b"})
    [request] = await receiver.received()
    assert (request.body, request.headers.getall("Content-Type")) == (b"null", ["a/b"])


async def test_a_body_and_a_payload_replace_each_other(tw, receiver):
    job = await tw.create(**LATER | {"target": receiver.url}, payload="a")
    path = f"/v1/jobs/{job['jobId']}"
    for edit, sent, detail in [
        ({"body": None}, b'"a"', None),
        ({"body": "a"}, b"a", "body, payload"),
        ({"payload": None, "priority": 1}, b"a", "priority"),
        ({"body": "b", "payload": None}, b"b", "body"),
        ({"payload": [1]}, b"[1]", "body, payload"),
        ({"body": ""}, b"", "body, payload"),
        ({"body": None}, b"null", "body"),
    ]:
        await tw.patch(path, edit)
        assert (await tw.get(f"{path}/events"))["items"][0]["detail"] == detail
        assert (await fired(tw, receiver, job)).body == sent


async def test_what_cannot_be_sent_is_refused(tw):
    assert "one of them" in (await refusal(tw, **LATER, body="a", payload=0))["detail"]
    assert "`payload`" in (await refusal(tw, **LATER, body={"a": 1}))["detail"]
    assert (await refusal(tw, 413, **LATER, body="x" * (MOST + 1)))["field"] == "body"
    for field, value in [("body", ""), ("signingSecret", new_secret())]:
        problem = await refusal(tw, type="mail", **{field: value})
        assert problem["detail"].startswith(f"`{field}` is for webhooks")
    half = b'{"target": "http://127.0.0.1:9/", "body": "\\ud800"}'
    assert (await tw.request("POST", "/v1/jobs", data=half)).status == 400


@pytest.mark.parametrize(
    ("content", "kind", "warning"),
    [
        ({"payload": "a=1"}, FORM["Content-Type"], "give it as `body`"),
        ({"payload": "a=1"}, "Application/vnd.api+JSON; charset=utf-8", None),
        ({"payload": {"a": 1}}, "text/plain", None),
        ({"body": "é"}, 'text/xml; charset="UTF-8"', None),
        ({"body": "é"}, "text/xml; charset=iso-8859-1", "sent as UTF-8"),
        ({"body": "e"}, "text/xml; charset=iso-8859-1", None),
        ({"body": "e"}, "text/xml; charset=utf-16", "sent as UTF-8"),
    ],
)
async def test_a_content_type_that_misleads_gets_a_warning(tw, content, kind, warning):
    headers = {"content-TYPE": kind}
    await tw.create(**LATER, name="edited", headers=headers)
    for job in (
        await tw.create(**LATER, **content, headers=headers),
        await tw.put("/v1/jobs/put", LATER | content | {"headers": headers}),
        await tw.patch("/v1/jobs/edited", content),
    ):
        assert [warning in text for text in job["warnings"]] == [True] * bool(warning)


async def test_a_string_payload_keeps_its_quotes(tw, receiver):
    await tw.create(target=receiver.url, payload="a=1", headers=FORM)
    assert (await receiver.received())[0].body == b'"a=1"'


async def test_each_job_of_a_batch_is_signed_with_its_own_secret_alone(tw, receiver):
    secrets = [new_secret(), None, new_secret().rstrip("="), None]
    await tenants.rotate_secret(tw.db, "acme", timedelta(hours=1))
    await tw.create_many(
        [{"target": f"{receiver.url}/{n}", "signingSecret": s} for n, s in enumerate(secrets)]
    )
    for request in await receiver.received(len(secrets)):
        own = secrets[int(request.path[1:])]
        assert len(request.headers["webhook-signature"].split()) == (1 if own else 2)
        assert [s for s in (secrets[0], secrets[2], tw.secret) if verifies(s, request)] == [
            own or tw.secret
        ]


async def test_the_mask_keeps_the_secret_and_null_removes_it(tw, receiver):
    first, second, fields = new_secret(), new_secret(), LATER | {"target": receiver.url}
    assert "none is stored" in (await refusal(tw, **fields, signingSecret=MASK))["detail"]
    job = await tw.put("/v1/jobs/a", fields | {"signingSecret": first})
    assert (await tw.put("/v1/jobs/a", fields | {"signingSecret": MASK}))["version"] == 1
    for write, edit, secret in [
        (tw.patch, {"signingSecret": MASK, "body": "a"}, first),
        (tw.patch, {"signingSecret": second}, second),
        (tw.patch, {"signingSecret": None}, tw.secret),
        (tw.put, fields | {"signingSecret": first}, first),
        (tw.put, fields, tw.secret),
    ]:
        shown = (await write("/v1/jobs/a", edit))["signingSecret"]
        assert shown == (None if secret == tw.secret else MASK)
        assert verifies(secret, await fired(tw, receiver, job))


async def test_a_bad_secret_is_refused_and_not_repeated(tw):
    assert (await refusal(tw, **LATER, signingSecret=""))["field"] == "signingSecret"
    for secret, fault in [
        ("hunter" * 6, "does not start"),
        ("whsec_hunter22", "too short, at 6 bytes"),
        ("whsec_" + b64encode(bytes(65)).decode(), "too long"),
        ("whsec_" + "hunter-_" * 5, "not base64"),
        ("whsec_" + "hunteré2" * 5, "not base64"),
    ]:
        # An unknown field has the request read in the other way.
        for more in ({}, {"nonsense": 1}):
            problem = json.dumps(await refusal(tw, **LATER, signingSecret=secret, **more))
            assert fault in problem
            assert "hunter" not in problem


async def test_a_secret_is_in_its_column_and_nowhere_else(tw, receiver, caplog):
    caplog.set_level(logging.DEBUG, "tickwheel")
    secret, receiver.respond = new_secret(), lambda _: 410
    fields = {"target": receiver.url, "name": "a", "body": "b", "signingSecret": secret}
    headers = {"Authorization": f"Bearer {tw.key}", "Idempotency-Key": "k"}
    async with await nats.connect(tw.nats_url) as bus:
        subject, data = f"{tw.namespace}.v1.jobs.create", json.dumps(fields).encode()
        job = json.loads((await bus.request(subject, data, 30, headers=headers)).data)
    assert (job["body"], job["signingSecret"]) == ("b", MASK)
    assert await tw.post("/v1/jobs", fields, headers=headers) == job
    other = fields | {"signingSecret": new_secret()}
    assert (await tw.request("POST", "/v1/jobs", other, headers=headers)).status == 422
    await tw.until(job, status="FAILED")
    assert verifies(secret, receiver.requests[0])

    paths = ("jobs", "jobs/a", "jobs/a/events", "runs", "dead-letters")
    seen = [caplog.text, *[await tw.get(f"/v1/{path}") for path in paths]]
    seen.append((await tickwheel(tw.url, tw.key, "jobs", "show", "a")).output)
    await tw.sql("UPDATE jobs SET signing_secret = NULL")
    for (table,) in await tw.sql(
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
    ):
        seen += map(tuple, await tw.sql(f"SELECT * FROM {table}"))
    assert secret.removeprefix("whsec_") not in str(seen)


async def test_a_stored_body_that_is_no_text_spoils_no_page(tw):
    job = await tw.create(**LATER, body="a")
    await tw.sql("UPDATE jobs SET payload = '[1]'")
    assert [job["unreadable"] for job in await tw.all("/v1/jobs")] == [["payload"]]
    assert (await tw.patch(f"/v1/jobs/{job['jobId']}", {"body": "b"}))["unreadable"] == []


async def test_the_flags_read_files_as_they_are(tw, receiver, tmp_path):
    secret, body = new_secret(), b"\xef\xbb\xbfa,b\r\n\x1b[31m\xc3\xa9\r\n"
    (tmp_path / "body").write_bytes(body)
    flags = f"--body=@{tmp_path}/body", "--signing-secret=@-", "--name=a"
    await tickwheel(tw.url, tw.key, "jobs", "create", receiver.url, *flags, stdin=f"{secret}\r\n")
    [request] = await receiver.received()
    assert request.body == body
    assert verifies(secret, request)
    report = (await tickwheel(tw.url, tw.key, "jobs", "show", "a")).stdout
    assert r"a,b\r\n\x1b[31mé\r\n" in report
    assert "its own secret" in report
