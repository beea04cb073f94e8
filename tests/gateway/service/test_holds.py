"""The routes for holds. tests/actors/scheduler/test_holds.py has what a hold does to fires."""

import asyncio

import pytest
from yarl import URL

from tests.support.installation import eventually
from tests.support.requests import problem
from tests.support.tasks import refusal

CLAIM = """UPDATE fires SET state = 'leased', fence = nextval('fences'), lease = 60,
    lease_until = now() + interval '60s'"""
START = "UPDATE fires SET started_at = now(), attempts = 1, token = 1, worker_id = 'w'"


@pytest.fixture
async def tw(idle):
    await idle.start_node(roles="gateway")
    return idle


async def held(api, **query):
    return [hold["task"] for hold in await api.all("/v1/holds", **query)]


async def leased(tw):
    rows = await tw.sql("SELECT name FROM fires, jobs WHERE id = job_id AND state = 'leased'")
    return {name for (name,) in rows}


async def test_a_hold_is_put_once_listed_and_lifted(tw):
    first, again = [await tw.request("PUT", "/v1/holds/mail", body) for body in ({}, None)]
    assert (first.status, again.status, first.json) == (201, 200, again.json)
    await tw.put("/v1/holds/WebHook", {})
    await tw.put("/v1/holds/*", {})
    assert await held(tw) == await held(tw, limit=1) == ["*", "mail", "webhook"]

    assert (await tw.request("DELETE", "/v1/holds/mail")).status == 204
    absent = problem(await tw.request("DELETE", "/v1/holds/mail"), 404)
    assert "lift the hold on `*`" in absent["detail"]
    encoded = URL(f"{tw.url}/v1/holds/%2A", encoded=True)
    async with tw.http.delete(encoded, headers={"Authorization": tw.key}) as reply:
        assert reply.status == 204
    assert await held(tw) == ["webhook"]


async def test_of_racing_puts_one_creates(tw):
    replies = await asyncio.gather(*(tw.request("PUT", "/v1/holds/t") for _ in range(5)))
    assert sorted(reply.status for reply in replies) == [200, 200, 200, 200, 201]


@pytest.mark.parametrize("task", ["a b", "mail*", "**", "é", "%00", "t" * 129])
async def test_what_is_no_task_cannot_be_held(tw, task):
    assert problem(await tw.request("PUT", f"/v1/holds/{task}"), 422)["field"] == "task"
    problem(await tw.request("DELETE", f"/v1/holds/{task}"), 404)


async def test_it_takes_no_field_and_takes_conditions_on_existence(tw):
    assert await refusal(tw, "PUT", "/v1/holds/t", {"held": False}) == (422, "invalid")
    for method, header, status in [
        ("PUT", "If-Match", 412),
        ("PUT", "If-None-Match", 201),
        ("PUT", "If-None-Match", 412),
        ("DELETE", "If-None-Match", 412),
        ("DELETE", "If-Match", 204),
    ]:
        assert (await tw.request(method, "/v1/holds/t", headers={header: "*"})).status == status


async def test_a_likely_typo_is_held_with_a_warning_that_names_no_forbidden_task(tw):
    async def warnings(task):
        return (await tw.put(f"/v1/holds/{task}", {}))["warnings"]

    async def is_known():
        return not await warnings("send_mail")

    await tw.start_node()
    await tw.executor({"send_mail": None, "send_fax": None})
    await eventually(is_known)
    assert await warnings("*") == await warnings("webhook") == []
    (warning,) = await warnings("sendmail")
    assert "ever offered the task `sendmail`: did you mean `send_mail`" in warning

    await tw.sql("UPDATE tenants SET tasks = '{send_fax}'")
    assert await warnings("send_mail") == [
        "the tenant may not run `send_mail`: did you mean `send_fax`?"
    ]
    assert await warnings("*") == []


async def test_each_put_voids_the_tenants_claims_of_the_task_that_have_not_started(tw):
    await tw.create_many([{"name": name, "type": name[0]} for name in ("a1", "a2", "a3", "b1")])
    await (await tw.tenant("acme2")).create(name="theirs", type="a")
    of_job = "WHERE job_id = (SELECT id FROM jobs WHERE name = $1)"
    await tw.sql(CLAIM)
    await tw.sql(f"{START} {of_job}", "a2")
    await tw.sql(f"UPDATE fires SET lane = lane || ' 0 alert ' {of_job}", "a3")

    await tw.put("/v1/holds/a", {})
    assert await leased(tw) == {"a2", "a3", "b1", "theirs"}
    await tw.sql(f"{CLAIM} {of_job}", "a1")
    await tw.put("/v1/holds/a", {})
    assert await leased(tw) == {"a2", "a3", "b1", "theirs"}
    await tw.put("/v1/holds/*", {})
    assert await leased(tw) == {"a2", "a3", "theirs"}


@pytest.mark.parametrize(
    ("under_way", "left"), [(START, {"j"}), ("UPDATE fires SET lease = 6", set())]
)
async def test_the_answer_waits_for_a_statement_that_has_the_claim(tw, under_way, left):
    await tw.create(name="j", type="t")
    await tw.sql(CLAIM)
    async with tw.db.transaction(30) as session:
        await session.execute(under_way)
        put = asyncio.create_task(tw.put("/v1/holds/t", {}))
        await eventually(lambda: tw.sql("SELECT FROM pg_locks WHERE NOT granted"))
        assert await held(tw) == ["t"]
        assert not put.done()
    await put
    assert await leased(tw) == left


@pytest.mark.parametrize("hold", ["t", "*"])
async def test_the_answer_to_a_create_tells_of_a_hold_as_a_later_read_does(tw, hold):
    await tw.put(f"/v1/holds/{hold}", {})
    due = {"type": "t"}
    later = due | {"schedule": {"delay": "1h"}}
    jobs = await tw.create_many([due, later, due | {"paused": True}, {"type": "u"}])

    assert (jobs[0]["waiting"]["reason"], jobs[0]["waitingFor"]) == ("hold", "limit")
    for job in jobs:
        assert job["waiting"] == (await tw.job(job))["waiting"]
    assert (await (await tw.tenant("other")).create(**due))["waitingFor"] == "worker"
    await tw.delete(f"/v1/holds/{hold}")
    assert (await tw.create(**due))["waitingFor"] == "worker"
