"""What a limit and a job's key may be. tests/actors/scheduler/ has what they do to fires."""

import asyncio

import pytest

from tests.support.installation import eventually
from tests.support.requests import LATER, problem
from tests.support.tasks import shows

LIMITED = LATER | {"limitName": "mail"}


@pytest.fixture
async def tw(idle):
    await idle.start_node(roles="gateway")
    await idle.put("/v1/limits/mail", {"rate": 1})
    return idle


async def test_per_key_may_stand_alone_and_a_put_replaces_it(tw):
    limit = await tw.put("/v1/limits/mail", {"perKey": {"rate": 5}})
    assert limit == {
        "name": "mail",
        "concurrency": None,
        "rate": None,
        "per": None,
        "perKey": {"concurrency": None, "rate": 5, "per": "1s"},
        "running": 0,
        "waiting": 0,
    }
    assert await tw.all("/v1/limits") == [limit] == [await tw.get("/v1/limits/mail")]
    assert (await tw.put("/v1/limits/mail", {"rate": 1, "perKey": None}))["perKey"] is None


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({"perKey": None}, [None]),
        ({"perKey": {}}, ["perKey"]),
        ({"rate": 1, "perKey": 2}, ["perKey"]),
        ({"perKey": {"concurrency": 0}}, ["perKey.concurrency"]),
        ({"perKey": {"rate": 1, "per": "1ms"}}, ["perKey.per"]),
        ({"perKey": {"rate": 1, "perKey": {}}}, ["perKey.perKey"]),
        ({"per": "1m", "perKey": {"concurrency": 1, "per": "1m"}}, ["per", "perKey.per"]),
        ({"rate": 0, "perKey": {"rate": 1, "per": "soon"}}, ["rate", "perKey.per"]),
    ],
)
async def test_each_mistake_in_a_limit_names_its_field(tw, body, fields):
    refused = problem(await tw.request("PUT", "/v1/limits/mail", body), 422)
    assert [error["field"] for error in refused["errors"]] == fields


async def test_a_key_is_any_text_or_a_whole_number(tw):
    keys = ["a b", "a%20b", " a", " ", "\n\t'\"\\", "😀" * 200, "007", 7, 0, -1, 2**63]
    await tw.create_many([LIMITED | {"limitKey": key} for key in keys])
    assert {job["limitKey"] for job in await tw.all("/v1/jobs")} == set(map(str, keys))
    assert len(await tw.sql("SELECT DISTINCT lane FROM fires")) == len(keys)


@pytest.mark.parametrize("key", ["", "k" * 201, "a\0", 1.5, True, ["a"]])
async def test_what_is_no_key_is_refused(tw, key):
    reply = await tw.request("POST", "/v1/jobs", LIMITED | {"limitKey": key})
    assert problem(reply, 422)["field"] == "limitKey"


async def test_half_a_surrogate_pair_is_no_key(tw):
    body = rb'{"type": "t", "limitName": "mail", "limitKey": "a\udc00b"}'
    assert (await tw.request("POST", "/v1/jobs", data=body)).status in (400, 422)


async def test_a_key_needs_a_limit_also_after_an_edit(tw):
    await tw.put("/v1/jobs/j", LIMITED | {"limitKey": "k"})
    for method, body in (("PUT", LATER | {"limitKey": "k"}), ("PATCH", {"limitName": None})):
        assert problem(await tw.request(method, "/v1/jobs/j", body), 422)["field"] == "limitKey"
    await tw.patch("/v1/jobs/j", {"limitName": None, "limitKey": None})
    problem(await tw.request("PATCH", "/v1/jobs/j", {"limitKey": "k"}), 422)


async def test_tenants_that_share_a_commit_can_name_only_their_own_limits(tw):
    other = await tw.tenant("other")
    await other.put("/v1/limits/fax", {"rate": 1})
    asks = [(api, name) for api in (tw, other) for name in ("mail", "fax")] * 10

    replies = await asyncio.gather(
        *(api.request("POST", "/v1/jobs", LATER | {"limitName": name}) for api, name in asks)
    )

    assert [reply.status for reply in replies] == [201, 422, 422, 201] * 10


@pytest.mark.parametrize(
    ("limit", "a", "b", "waiting"),
    [
        ({"concurrency": 4}, 3, 1, 8),
        ({"rate": 8}, 6, 2, 4),
        ({"perKey": {"concurrency": 4}}, 3, 1, 8),
        ({"concurrency": 4, "perKey": {"rate": 8}}, 3, 1, 8),
        ({"perKey": {"concurrency": 1}}, 1, 1, 11),
        ({"concurrency": 100}, 9, 3, 0),
    ],
)
async def test_tasks_divide_the_room_that_they_share(tw, limit, a, b, waiting):
    await tw.put("/v1/limits/mail", limit)
    await tw.put("/v1/holds/c", {})
    keyed = {"limitName": "mail", "limitKey": "k"}
    await tw.create_many([keyed | {"type": task} for task in "aaabc" * 3])

    for task, ready in {"a": a, "b": b, "c": 0}.items():
        await shows(tw, "tasks", task, ready=ready)
    await shows(tw, "limits", "mail", waiting=waiting)


async def test_a_put_has_let_go_of_the_limit_while_it_counts_what_waits(tw):
    async with tw.db.transaction(30) as session:
        await session.execute("LOCK TABLE backlogs")
        put = asyncio.create_task(tw.put("/v1/limits/mail", {"rate": 7}))
        await eventually(lambda: tw.sql("SELECT FROM pg_locks WHERE NOT granted"))
        ((rate,),) = await tw.sql("SELECT rate FROM limits FOR UPDATE NOWAIT")
    assert rate == (await put)["rate"] == 7
