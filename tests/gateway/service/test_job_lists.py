"""Jobs by due time, and those that wait, fail, or have some text in their names."""

import asyncio
import random
from types import SimpleNamespace
from typing import get_args
from urllib.parse import urlencode

import pytest
from click.testing import CliRunner

from tests.gateway.service.test_lists import has_labels, mixes
from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.pages import take_small_steps
from tests.support.requests import LATER
from tests.support.tasks import Task, runs_reach, time_of, waits_for
from tickwheel import AsyncClient, Client
from tickwheel.cli.main import main
from tickwheel.domain.callers import Call, Caller
from tickwheel.domain.claiming.roster import Roster
from tickwheel.domain.jobs.search import JobSearch
from tickwheel.domain.models import WaitingReason
from tickwheel.domain.reading.decoding import decode_query
from tickwheel.domain.wire import Outcome
from tickwheel.gateway.service.bulk.searches import Searches
from tickwheel.gateway.service.filters import cursor_of
from tickwheel.store.jobs import lists

YEARLY = {"cron": "@yearly"}
YEARS = {"startTime": "2010-01-01T00:00Z", "endTime": "2022-01-01T00:00Z"}
LONG = {"backoff": {"initial": "1h"}}

KINDS = {
    "done": {"type": "ok"},
    "dead": {"type": "bad", "maxRetries": 0},
    "retry": {"type": "bad"} | LONG,
    "running": {"type": "held"},
    "unserved": {"type": "nobody"},
    "claimed": {"type": "nobody"},
    "keyed": {"type": "nobody", "limitName": "few", "limitKey": "é 1"},
    "paused": {"type": "nobody", "paused": True},
    "later": {"type": "ok", "limitName": "few", "schedule": {"runAt": "8000-01-01T00:00Z"}},
    "soon": {"type": "ok", "schedule": {"delay": "30m"}},
    "yearly": {"type": "ok", "schedule": YEARLY},
    "backfilled": {"type": "nobody", "overlap": "queue", "schedule": YEARLY},
    "headless": {"type": "nobody", "schedule": YEARLY},
    "put-off": {"type": "ok", "schedule": YEARLY},
    "early": {"type": "ok", "schedule": YEARLY},
    "follower": {"type": "ok", "after": {"jobs": ["first"]}},
    "paused-follower": {"type": "nobody", "after": {"jobs": ["first"]}, "paused": True},
}

# What a scheduler leaves for a moment only.
FLEETING = {
    "claimed": """UPDATE fires SET state = 'leased', fence = nextval('fences'), lease = 3,
        lease_until = now() WHERE job_id = ANY ($1)""",
    "headless": "DELETE FROM fires WHERE state = 'head' AND job_id = ANY ($1)",
    "put-off": """UPDATE fires SET scheduled_for = now() - random() * interval '1d',
        due_at = now() + interval '45m' WHERE job_id = ANY ($1)""",
    "early": """INSERT INTO fires (job_id, scheduled_for, due_at, state, origin, bucket, lane)
        SELECT job_id, now() + '20m', now() + '20m', 'pending', origin, bucket, lane
        FROM fires WHERE job_id = ANY ($1)""",
}


@pytest.fixture
async def every_kind(tw):
    """Jobs in every state among another tenant's, with no scheduler left to change them."""
    dice, other = random.Random(3), await tw.tenant("acme-2")
    tasks = {"ok": Task(), "bad": Task(FAILURE), "held": Task(held=True)}
    await tw.executor(tasks, concurrency=99, lease=600)
    await tw.put("/v1/limits/few", {"concurrency": 1})
    await tw.create(**LATER, name="first")
    made = {kind: [] for kind in KINDS}
    for batch in range(3):
        await other.create_many([{"type": "nobody", "name": f"xab-{batch}-{n}"} for n in range(12)])
        for kind, job in dice.sample(sorted(KINDS.items()), len(KINDS)):
            name = f"{kind}.{dice.choice(['Ab', 'aB', 'a_', 'b'])}{batch}" if batch else None
            made[kind].append(await tw.create(**job, name=name, labels={"x": dice.choice("12")}))
    for job in made["backfilled"] + made["headless"]:
        await tw.post(f"/v1/jobs/{job['jobId']}/backfill", YEARS)
    for job in made["done"] + made["dead"]:
        await tw.finished(job)
    for job in made["retry"]:
        await waits_for(tw, job, "retry")
    await tasks["held"].started(3)
    await tw.stop_nodes()
    await tw.start_node(roles="gateway")
    for kind, statement in FLEETING.items():
        await tw.sql(statement, [job["jobId"] for job in made[kind]])
    await tw.sql("UPDATE fires SET due_at = due_at - interval '1m' WHERE due_at <= now()")
    return made


RULES = {
    "status": lambda job, value: job["status"] == value,
    "type": lambda job, value: job["type"] == value,
    "label": has_labels,
    "startTime": lambda job, value: time_of(job["createdAt"]) >= time_of(value),
    "namePrefix": lambda job, value: (job["name"] or "").startswith(value),
    "nameContains": lambda job, value: value.lower() in (job["name"] or "").lower(),
    "limitName": lambda job, value: job["limitName"] == value,
    "waiting": lambda job, value: bool(job["waiting"]) == (value == "true"),
    "failing": lambda job, value: job["failing"] == (value == "true"),
}


def ids(jobs):
    return [job["jobId"] for job in jobs]


def names(jobs):
    return [job["name"] for job in jobs]


@pytest.mark.parametrize(
    "steps", [None, {}, {"seconds": 60, "lanes": 1}], ids=["few jobs", "short pages", "many lanes"]
)
async def test_each_order_and_filter_agrees_with_the_jobs(tw, every_kind, steps, monkeypatch):
    jobs = await tw.all("/v1/jobs")
    by_time = await tw.all("/v1/jobs", order="nextRunAt")
    times = [time_of(job["nextRunAt"]) for job in by_time]
    assert times == sorted(time_of(job["nextRunAt"]) for job in jobs if job["nextRunAt"])
    assert len(set(ids(by_time))) == len(by_time)
    whole = {
        "createdAt": jobs,
        "name": sorted((job for job in jobs if job["name"]), key=lambda job: job["name"]),
        "nextRunAt": by_time,
    }
    if steps is not None:
        take_small_steps(monkeypatch, **steps)

    for filters in mixes(
        status=["SCHEDULED", "CLAIMED"],
        type=["nobody"],
        label=[["x:1"]],
        startTime=[jobs[25]["createdAt"]],
        namePrefix=["r"],
        nameContains=["AB"],
        limitName=["few"],
        waiting=["true", "false"],
        failing=["true", "false"],
    ):
        for order, listed in whole.items():
            expected = [job for job in listed if all(RULES[k](job, v) for k, v in filters.items())]
            assert expected or len(filters) > 1
            found = await tw.all("/v1/jobs", limit=6, order=order, **filters)
            assert ids(found) == ids(expected), (order, filters)


async def searched(searches, call, **query):
    """The ids on all pages, each of which is filled as the dashboard fills it."""
    search, done, found = decode_query(urlencode(query).encode(), JobSearch), [], []
    while True:
        hits = await searches.jobs(call, search, found)
        found, search.cursor = [hit.job.job_id for hit in hits.items], hits.reached
        if not hits.unfinished:
            done, found = done + found, []
        if not hits.reached:
            return done


@pytest.mark.parametrize("steps", [None, {"lanes": 1}], ids=["few jobs", "many"])
async def test_the_filter_by_reason_agrees_with_the_jobs(tw, every_kind, steps, monkeypatch):
    await tw.put("/v1/holds/stopped", {})
    await tw.put("/v1/limits/keyed", {"perKey": {"concurrency": 1}})
    await tw.put("/v1/limits/slow", {"rate": 1, "per": "1h"})
    keyed = {"type": "ok", "limitName": "keyed"}
    claimed = await tw.create_many(
        [keyed | {"limitKey": "a b"}, *({"type": "ok", "limitName": n} for n in ("few", "slow"))]
    )
    await tw.sql(FLEETING["claimed"], ids(claimed))
    await tw.create_many(
        [keyed | {"limitKey": key} for key in ("a b", "c")]
        + [{"type": "ok", "limitName": name} for name in ("few", "slow", None)]
        + [{"type": "stopped", "name": "stab", "labels": {"x": "1"}}]
    )
    turn = "UPDATE fires SET due_at = now() + '1h' WHERE job_id = $1 AND state = 'pending'"
    await tw.sql(turn, every_kind["backfilled"][0]["jobId"])
    await tw.sql("UPDATE fires SET due_at = due_at - interval '1m' WHERE due_at <= now()")
    await tw.sql("UPDATE executors SET lease_until = now() + '1h'")
    jobs = await tw.all("/v1/jobs")
    reasons = {job["jobId"]: (job["waiting"] or {}).get("reason") for job in jobs}
    assert set(reasons.values()) == {None, *get_args(WaitingReason)}
    if steps:
        take_small_steps(monkeypatch, **steps)
    roster = Roster([], [], [])
    roster.executors = {task["name"]: [] for task in await tw.all("/v1/tasks") if task["workers"]}
    searches = Searches(tw.db, SimpleNamespace(roster=roster))
    call = Call(Caller(tenant="acme", key_id=""))

    for reason in ("any", *get_args(WaitingReason)):
        meant = {*get_args(WaitingReason)} - {"retry", "jobs"} if reason == "any" else {reason}
        for more in (
            {},
            {"type": "ok"},
            {"limitName": "few"},
            {"nameContains": "AB"},
            {"label": "x:1"},
        ):
            expected = [
                job["jobId"]
                for job in jobs
                if reasons[job["jobId"]] in meant
                and all(RULES[k](job, [v] if k == "label" else v) for k, v in more.items())
            ]
            found = await searched(searches, call, waitingFor=reason, limit=4, **more)
            assert sorted(found) == sorted(expected), (reason, more)


async def test_a_fire_that_is_on_its_way_does_not_count_as_waiting(idle):
    await idle.start_node(roles="gateway")
    job = await idle.create(**LATER)
    await idle.sql("UPDATE fires SET due_at = now()")
    await idle.sql("INSERT INTO executors VALUES ('e', $1, 1, now(), now() + '1h')", [job["type"]])

    async def waits_for_a_slot():
        assert not any(j["waiting"] for j in await idle.all("/v1/jobs", waiting="false"))
        found = await idle.all("/v1/jobs", waiting="true")
        assert all(j["waiting"] for j in found)
        return found and found[0]["waitingFor"] == "capacity"

    await eventually(waits_for_a_slot)
    await idle.sql("UPDATE fires SET due_at = now()")
    await eventually(waits_for_a_slot)


async def failing(tw):
    found = await tw.all("/v1/jobs", failing="true")
    assert all(job["failing"] for job in found)
    return names(found)


async def test_a_job_fails_until_an_attempt_ends_otherwise(tw):
    await tw.executor({"t": (task := Task(FAILURE))})
    job = await tw.create(type="t", name="a", schedule=YEARLY, maxRetries=0)

    async def attempt(outcome):
        task.outcome, before = outcome, len(await tw.runs(job))
        await tw.post("/v1/jobs/a/trigger")
        await runs_reach(tw, job, before + 1)

    async def skip():
        await tw.post("/v1/jobs/a/pause")
        await tw.sql("UPDATE fires SET scheduled_for = scheduled_for - interval '1 year'")
        assert (await tw.post("/v1/jobs/a/resume"))["lastRun"]["status"] == "SKIPPED"

    await skip()
    assert await failing(tw) == []
    await attempt(FAILURE)
    assert await failing(tw) == ["a"]
    await skip()
    await skip()
    assert await failing(tw) == ["a"]
    await attempt(SUCCESS)
    await skip()
    assert await failing(tw) == []


async def test_a_timeout_fails_while_its_retry_waits_and_after_a_cancel(tw):
    outcomes = [FAILURE, SUCCESS]
    await tw.executor({"t": Task(held=True), "once": Task(lambda _: outcomes.pop(0))})
    slow = await tw.create(type="t", name="slow", timeout="1s", **LONG)
    await tw.finished(await tw.create(type="once", name="mended", backoff={"initial": "50ms"}))
    assert (await waits_for(tw, slow, "retry"))["lastRun"]["status"] == "TIMED_OUT"
    assert await failing(tw) == ["slow"]
    assert (await tw.delete("/v1/jobs/slow"))["lastRun"]["status"] == "CANCELLED"
    assert await failing(tw) == ["slow"]


async def test_a_snooze_neither_begins_nor_ends_failing(tw):
    snooze = Outcome("FAILED", error_code="snoozed", retry_after=3600, snoozed=True)
    outcomes = [FAILURE, snooze]
    await tw.executor({"both": Task(lambda _: outcomes.pop(0)), "dozes": Task(snooze)})
    for name, runs in {"both": 2, "dozes": 1}.items():
        job = await tw.create(type=name, name=name, backoff={"initial": "50ms"})
        assert (await runs_reach(tw, job, runs))[-1]["status"] == "SKIPPED"
    assert await failing(tw) == ["both"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  rEPORT\t", ["Report_1", "old-REPORTs"]),
        ("_", ["Report_1"]),
        ("t_1", ["Report_1"]),
        ("%", []),
        ("\\", []),
        ("'é", []),
        ("  ", [None, "text1", "old-REPORTs", "Report_1"]),
    ],
)
async def test_a_search_is_for_text_in_any_letter_case(tw, text, expected):
    await tw.create_many([LATER | {"name": n} for n in ("Report_1", "old-REPORTs", "text1", None)])
    assert names(await tw.all("/v1/jobs", nameContains=text)) == expected


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ({"order": "size"}, "order"),
        ({"waiting": "perhaps"}, "waiting"),
        ({"nameContains": "a\0"}, "nameContains"),
        ({"nameContains": "a" * 600}, "nameContains"),
        ({"limitName": "a b"}, "limitName"),
        (
            {"order": "nextRunAt", "cursor": cursor_of(f"{0:08}-0000-0000-0000-{0:012}", "")},
            "cursor",
        ),
        ({"cursor": cursor_of(f"{0:08}-0000-0000-0000-{0:012}", 1, "", 0)}, "cursor"),
    ],
)
async def test_a_mistake_is_named(tw, query, field):
    reply = await tw.request("GET", "/v1/jobs", params=query)
    assert (reply.status, reply.json["field"]) == (422, field)


@pytest.mark.parametrize("order", ["createdAt", "name", "nextRunAt"])
async def test_a_page_ends_once_its_bytes_are_used_up(tw, order, monkeypatch):
    await tw.create_many([LATER | {"name": f"j{n}", "payload": "x" * 998} for n in range(20)])
    take_small_steps(monkeypatch, seconds=60)
    monkeypatch.setattr(lists, "PAGE_BYTES", 2500)
    query = {"order": order, "nameContains": "j1"}
    assert len((await tw.get("/v1/jobs", **query))["items"]) == 3
    assert sorted(names(await tw.all("/v1/jobs", **query))) == [
        "j1",
        *(f"j1{n}" for n in range(10)),
    ]


async def test_a_cursor_has_no_id_of_another_tenants_job(tw, monkeypatch):
    other, foreign = await tw.tenant("other"), []
    for _ in range(3):
        foreign += await other.create_many([LATER] * 12)
        await tw.create(**LATER)
    take_small_steps(monkeypatch)
    page = await tw.get("/v1/jobs", limitName="none")
    assert page["nextCursor"] not in [None, *(cursor_of(job_id, "") for job_id in ids(foreign))]


async def test_every_way_in_goes_on_past_an_empty_page(tw, ask, monkeypatch):
    wanted = ["z-needle-1", "z-needle-2"]
    large = {"payload": "x" * 250_000}
    await tw.create_many([LATER | {"name": f"hay-{n}"} for n in range(30)])
    await tw.create_many([LATER | {"name": name} for name in wanted])
    await tw.create_many([LATER | large | {"name": f"zz-large-{n}"} for n in range(6)])
    take_small_steps(monkeypatch)
    first = await tw.get("/v1/jobs", nameContains="needle")
    assert first["items"] == []
    assert first["nextCursor"]

    with Client(tw.url, tw.key) as client:
        found = await asyncio.to_thread(list, client.jobs(name_contains="needle", waiting=False))
    assert [job.name for job in found] == wanted
    async with AsyncClient(tw.url, tw.key) as client:
        found = client.jobs(name_contains="needle", failing=False, order="name", limit=1)
        assert [job.name async for job in found] == wanted[:1]

    line = "jobs list --name-contains NEEDLE --order next-due --not-waiting --not-failing"
    env = {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": tw.key}
    shown = await asyncio.to_thread(CliRunner().invoke, main, line.split(), env=env)
    assert [row.split()[0] for row in shown.stdout.splitlines()[1:]] == wanted

    query, found = {"nameContains": "large", "waiting": False, "cursor": ""}, []
    while query["cursor"] is not None:
        page = (await ask("list", query)).body
        found, query["cursor"] = found + page["items"], page["nextCursor"]
    assert names(found) == [f"zz-large-{n}" for n in range(6)]
