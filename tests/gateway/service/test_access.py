"""Keys, secrets, task lists and quotas."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.installation import Api, eventually
from tests.support.tasks import Task, refusal
from tickwheel.gateway.routes import ROUTES
from tickwheel.store.access import tenants

PAUSED = {"type": "t", "paused": True}


async def test_both_secrets_sign_during_a_rotation_and_then_only_the_new_one(tw, receiver):
    new = (await tenants.rotate_secret(tw.db, "acme", timedelta(hours=1))).webhook_secret

    async def delivery():
        await tw.finished(await tw.create(target=receiver.url, payload=1))
        return receiver.requests[-1].body, dict(receiver.requests[-1].headers)

    during = await delivery()
    assert [Webhook(secret).verify(*during) for secret in (tw.secret, new)] == [1, 1]
    await tw.sql("UPDATE tenants SET previous_secret_until = now()")

    async def signed_once():
        body, headers = await delivery()
        return " " not in headers["webhook-signature"] and (body, headers)

    after = await eventually(signed_once)
    assert Webhook(new).verify(*after) == 1
    with pytest.raises(WebhookVerificationError):
        Webhook(tw.secret).verify(*after)


async def test_a_revoked_key_stops_at_once_and_only_its_hash_was_stored(tw):
    second = await tw.tenant("acme")
    await second.get("/v1/jobs")

    await tenants.revoke_key(tw.db, second.key)

    assert await refusal(second, "GET", "/v1/jobs") == (401, "unauthorized")
    assert await tw.all("/v1/jobs") == []
    assert not await tw.sql("SELECT FROM api_keys k WHERE strpos(k::text, $1) > 0", tw.key[13:])


async def test_a_read_only_key_reads_and_previews_and_changes_nothing(tw):
    reader = await tw.tenant("acme", read_only=True)
    job = await tw.create(name="n", **PAUSED)
    day = {"startTime": "2021-03-01T00:00Z", "endTime": "2021-03-02T00:00Z"}
    writes = [
        ("POST", "/v1/jobs", PAUSED),
        ("POST", "/v1/jobs/batch", {"jobs": [PAUSED]}),
        ("PUT", "/v1/jobs/batch", {"jobs": [PAUSED | {"name": "m"}]}),
        ("POST", "/v1/sets/apply", {"setName": "s", "jobs": []}),
        ("PUT", "/v1/jobs/n", PAUSED),
        ("PATCH", "/v1/jobs/n", {"payload": 1}),
        ("DELETE", "/v1/jobs/n", None),
        ("DELETE", "/v1/jobs?label=a:b", None),
        ("PATCH", "/v1/jobs?label=a:b", {"paused": True}),
        ("DELETE", "/v1/dead-letters?all=true", None),
        *(("POST", f"/v1/jobs/n/{action}", None) for action in ("pause", "resume", "trigger")),
        ("POST", "/v1/jobs/n/backfill", day),
        ("POST", "/v1/dead-letters/replay", {"all": True}),
        ("PUT", "/v1/limits/n", {"rate": 1}),
        ("DELETE", "/v1/limits/n", None),
        ("PUT", "/v1/holds/t", {}),
        ("DELETE", "/v1/holds/t", None),
        ("PUT", "/v1/alerts/n", {"target": tw.url}),
        ("DELETE", "/v1/alerts/n", None),
    ]

    assert {await refusal(reader, *write) for write in writes} == {(403, "read_only")}

    assert len(writes) == sum(r.method != "GET" for r in ROUTES.values()) - 1  # all but the preview
    assert await reader.post("/v1/schedules/preview", {"schedule": {"cron": "@daily"}})
    assert await reader.all("/v1/jobs") == [job | {"warnings": []}]


async def test_a_tenant_is_confined_to_its_task_list(tw):
    await tw.executor({"t": Task(), "secret_task": Task()})
    await tw.create(name="before", type="secret_task", paused=True)
    await tenants.update_tenant(tw.db, "acme", tasks=["t", "secret_tas"])
    job = await tw.create(name="n", type="secret_tas")

    for request in [
        ("POST", "/v1/jobs", {"type": "secret_task"}),
        ("POST", "/v1/jobs", {"target": tw.url}),
        ("PATCH", "/v1/jobs/n", {"type": "secret_task"}),
        ("POST", "/v1/jobs/before/trigger", None),
        ("PUT", "/v1/alerts/n", {"target": tw.url}),
    ]:
        assert await refusal(tw, *request) == (403, "task_not_allowed")
    assert "secret_task" not in job["warnings"][0]
    assert [task["name"] for task in await tw.all("/v1/tasks")] == ["secret_tas", "t"]


async def test_the_job_quota_holds_against_racing_creates_and_frees_up(tw):
    apis = [Api(tw.http, tw.url, tw.key), tw]
    await tw.start_node()
    await tenants.update_tenant(tw.db, "acme", max_active_jobs=5)
    other = await tw.tenant("other")

    replies = await asyncio.gather(
        *(apis[n % 2].request("POST", "/v1/jobs", PAUSED) for n in range(20)),
        other.request("POST", "/v1/jobs", PAUSED),
    )

    assert Counter(reply.status for reply in replies) == {201: 6, 429: 15}
    assert await refusal(tw, "PUT", "/v1/jobs/n", PAUSED) == (429, "job_quota")
    await tw.delete(f"/v1/jobs/{(await tw.all('/v1/jobs'))[0]['jobId']}")
    assert (await tw.put("/v1/jobs/n", PAUSED))["status"] == "PAUSED"
    assert (await tw.put("/v1/jobs/n", PAUSED | {"payload": 1}))["version"] == 2


async def test_the_request_quota_answers_429_with_retry_after_for_that_tenant_alone(tw):
    other = await tw.tenant("other")
    await tenants.update_tenant(tw.db, "acme", max_request_rate=1)

    replies = await asyncio.gather(*(tw.request("GET", "/v1/jobs") for _ in range(30)))

    refused = [reply for reply in replies if reply.status != 200]
    assert 0 < len(refused) < 30
    assert {(r.status, r.json["code"], r.headers["Retry-After"]) for r in refused} == {
        (429, "rate_quota", "1")
    }
    await asyncio.gather(*(other.get("/v1/jobs") for _ in range(30)))
