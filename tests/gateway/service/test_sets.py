import asyncio

import pytest

from tests.support.remains import tables_with
from tests.support.requests import problem
from tickwheel.store.jobs import applied

PATH = "/v1/sets/apply"


def job(every="1h", name="n", **fields):
    return {"name": name, "type": "t", "schedule": {"every": every}} | fields


async def apply(api, *jobs, **options):
    answer = await api.post(PATH, {"setName": "s", "jobs": jobs} | options)
    return [item["outcome"] for item in answer["items"]]


async def test_of_many_callers_on_two_nodes_one_applies_each_definition(tw):
    first = await tw.tenant("acme")
    await tw.start_node(roles="gateway")
    for every, outcome in ("1h", "created"), ("2h", "updated"):
        answers = await asyncio.gather(*(apply(api, job(every)) for api in [first, tw] * 5))
        assert sorted(answers) == sorted([[outcome]] + [["unchanged"]] * 9)
    assert (await tw.get("/v1/jobs/n"))["version"] == 2
    assert await apply(await tw.tenant("other"), job()) == ["created"]


async def test_a_new_definition_does_not_bring_an_earlier_one_along(tw):
    await apply(tw, job(), job(name="gone"))
    await apply(tw, job("2h"))
    await tw.delete("/v1/jobs/gone")
    outcomes = await apply(tw, job(), job(name="gone"), job(name="new"))
    assert outcomes == ["kept", "kept", "created"]


async def test_a_refused_batch_is_neither_applied_nor_remembered(tw):
    body = {"setName": "s", "jobs": [job(), job(name="m", limitName="l")]}
    assert problem(await tw.request("POST", PATH, body), 422)["field"] == "jobs[1].limitName"
    assert await apply(tw, job()) == ["created"]


@pytest.mark.parametrize(
    ("wrong", "field"),
    [({"name": None}, "name"), ({"name": "n"}, "name"), ({"schedule": {"delay": 1}}, "schedule")],
)
async def test_only_recurring_jobs_with_names_of_their_own(tw, wrong, field):
    body = {"setName": "s", "jobs": [job(), job(name="m") | wrong]}
    assert problem(await tw.request("POST", PATH, body), 422)["field"] == f"jobs[1].{field}"


async def test_of_releases_that_waited_the_later_one_wins_in_any_order(tw):
    assert await apply(tw, job("1h"), waited="30m") == ["created"]
    assert await apply(tw, job("3h"), waited="10m") == ["updated"]
    assert await apply(tw, job("2h"), waited="20m") == ["kept"]
    assert await apply(tw, job("2h")) == ["kept"]


async def test_force_leaves_a_job_whose_payload_only_has_another_order(tw):
    await apply(tw, job(payload={"a": 1, "b": 2}))
    assert await apply(tw, job(payload={"b": 2, "a": 1}), force=True) == ["unchanged"]


async def test_a_schedule_that_is_over_makes_no_job(tw):
    over = job(schedule={"every": "1h", "endAt": "2020-01-01T00:00Z"})
    assert await apply(tw, over, job(name="m")) == ["over", "created"]


async def test_an_erased_job_leaves_no_text_and_stays_away(tw):
    secret = job(name="ada-lovelace", payload="her-address")
    await apply(tw, secret)
    await tw.delete("/v1/jobs/ada-lovelace", erase="true")
    assert await tables_with(tw, "ada-lovelace", "her-address") == {}
    assert await apply(tw, secret) == ["kept"]


async def test_the_record_forgets_the_oldest_beyond_its_bounds(tw, monkeypatch):
    monkeypatch.setattr(applied, "MOST_DEFINITIONS", 2)
    monkeypatch.setattr(applied, "MOST_NAMES", 2)
    for every in "1h", "2h", "3h":
        await apply(tw, job(every))
    assert await apply(tw, job("2h")) == ["kept"]
    assert await apply(tw, job("1h")) == ["updated"]
    for name in "abc":
        await apply(tw, job(name=name))
    await tw.delete("/v1/jobs", label="tickwheel.set:s")
    assert await apply(tw, *(job(name=name) for name in "abc")) == ["created", "kept", "kept"]
