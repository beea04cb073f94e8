"""`GET /v1/jobs/{job}?wait=…`"""

import asyncio
import json
import shutil
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from tests.support.installation import FAILURE, PATIENCE, Api, Installation, eventually
from tests.support.requests import LATER, problem
from tests.support.tasks import QUICK, Task, no_fires_left
from tests.support.waiters import wait_for, waiters_reach
from tickwheel.actors.membership import Membership
from tickwheel.cli.embedded import PostgresServer
from tickwheel.domain.wire import Outcome
from tickwheel.gateway.service import waits

ANSWER = Outcome("SUCCEEDED", "42")


@pytest.fixture
def only_news(monkeypatch):
    monkeypatch.setattr(waits, "CHECK_SECONDS", 3600)


@pytest.fixture
def no_news(monkeypatch):
    monkeypatch.setattr(Membership, "_publish", lambda *_: asyncio.sleep(0))


@pytest.fixture
async def two(idle):
    """The API is on a node that records nothing."""
    first = (await idle.start_node()).subject
    await idle.start_node(roles="gateway", database_connections=4)
    # A node sends no news while it thinks that it is alone.
    await eventually(lambda: len(first.membership.roster.nodes) == 2)
    return idle


async def answer(wait):
    """It must come long before the wait is over."""
    reply = await asyncio.wait_for(wait, PATIENCE)
    assert reply.status == 200, reply.body
    return reply.json


@asynccontextmanager
async def crowd(tw):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        yield Api(http, tw.url, tw.key)


async def test_news_tells_another_node_of_every_kind_of_end(only_news, two):
    first = Api(two.http, two.nodes[0].subject.url, two.key)
    await two.put("/v1/holds/*", {})
    await two.executor({"works": Task(ANSWER), "breaks": Task(FAILURE)})
    jobs = await two.create_many(
        [
            {"type": "works"},
            {"type": "works", "overlap": "queue"},
            {"type": "breaks", "maxRetries": 2, "backoff": QUICK},
            {"type": "works", "schedule": {"every": "1s", "count": 2}},
            {"type": "nobody", "deadline": "3s"},
            LATER,
        ]
    )
    waiting = [wait_for(two, job) for job in jobs]
    await eventually(lambda: waiting[4].done())
    await waiters_reach(two, 5)

    await two.delete("/v1/holds/*")
    await first.delete(f"/v1/jobs/{jobs[-1]['jobId']}")

    ended = [await answer(wait) for wait in waiting]
    assert [job["status"] for job in ended] == [
        *("SUCCEEDED", "SUCCEEDED", "FAILED", "SUCCEEDED", "FAILED", "CANCELLED")
    ]
    assert (ended[0]["lastRun"]["result"], ended[2]["attempts"]) == (42, 3)
    assert ended == [await two.job(job) for job in jobs]
    assert await answer(wait_for(two, jobs[0])) == ended[0]


async def test_news_tells_of_a_follower_that_ends_without_an_attempt(only_news, two):
    first = await two.create(**LATER)
    follower = await two.create(type="t", after={"jobs": [first["jobId"]]})
    waiting = wait_for(two, follower)
    await waiters_reach(two, 1)
    await two.delete(f"/v1/jobs/{first['jobId']}")
    ended = await answer(waiting)
    assert (ended["status"], ended["lastRun"]["errorCode"]) == ("CANCELLED", "after")


async def test_without_news_the_end_and_a_removal_are_found(no_news, two):
    await two.executor({"t": (task := Task(ANSWER, held=True))})
    job, removed = await two.create_many([{"type": "t"}, LATER])
    waiting = wait_for(two, job), wait_for(two, removed)
    await waiters_reach(two, 2)
    await task.started()

    task.release()
    await two.sql("DELETE FROM jobs WHERE id = $1", removed["jobId"])

    assert (await answer(waiting[0]))["lastRun"]["result"] == 42
    problem(await asyncio.wait_for(waiting[1], PATIENCE), 404)


async def test_no_end_falls_between_the_request_and_its_wait(only_news, two):
    await two.executor({"t": Task(ANSWER)})

    async def caller():
        for _ in range(10):
            job = await two.create(type="t")
            assert (await answer(wait_for(two, job)))["status"] == "SUCCEEDED"

    await asyncio.gather(*(caller() for _ in range(20)))


async def test_a_wait_that_is_over_gives_the_job_as_it_is_then(tw):
    await tw.create(**LATER, name="j")
    long, short = (wait_for(tw, {"jobId": "j"}, wait) for wait in ("1m", "0.05"))
    assert (await answer(short))["status"] == "SCHEDULED"
    await waiters_reach(tw, 1)
    # The name meant the job that had it as the request came.
    await tw.patch("/v1/jobs/j", {"name": "k"})
    await tw.create(**LATER, name="j")
    await tw.delete("/v1/jobs/k")
    assert (await answer(long))["name"] == "k"


async def test_a_job_that_is_replayed_is_waited_for_anew(only_news, tw):
    await tw.executor({"t": Task(lambda attempt: next(outcomes))})
    outcomes = iter([FAILURE, ANSWER])
    job = await tw.create(type="t", maxRetries=0)
    assert (await answer(wait_for(tw, job)))["status"] == "FAILED"
    await tw.post("/v1/dead-letters/replay", {"all": True})
    assert (await answer(wait_for(tw, job)))["status"] == "SUCCEEDED"


async def test_what_cannot_be_waited_for_is_refused_at_once(tw):
    job, stranger = await tw.create(**LATER), await tw.tenant("stranger")
    own = wait_for(tw, job)
    for api, ref in ((stranger, job["jobId"]), (tw, "nothing"), (tw, "0" * 8 + job["jobId"][8:])):
        problem(await asyncio.wait_for(wait_for(api, {"jobId": ref}), PATIENCE), 404)
    for wait in ("61s", "-1", "soon", "1mo", "NaN", "1e999", "true"):
        assert problem(await wait_for(tw, job, wait), 422)["field"] == "wait"
    for wait in ("0", "0s", ""):
        assert (await answer(wait_for(tw, job, wait)))["status"] == "SCHEDULED"
    assert not own.done()
    own.cancel()


async def test_a_thousand_wait_on_four_connections_and_all_hear(only_news, two):
    await two.executor({"t": Task(lambda a: Outcome("SUCCEEDED", bytes(a.fire.payload).decode()))})
    await two.put("/v1/holds/t", {})
    jobs = await two.create_many([{"type": "t", "payload": n} for n in range(1000)])
    async with crowd(two) as callers:
        waiting = [wait_for(callers, job) for job in jobs]
        await waiters_reach(two, 1000)
        await two.delete("/v1/holds/t")
        assert [(await answer(wait))["lastRun"]["result"] for wait in waiting] == [*range(1000)]
    await waiters_reach(two, 0)


async def test_a_crowd_at_one_large_job_is_served(tw):
    job = await tw.create(**LATER, payload="x" * 250_000)
    async with crowd(tw) as callers:
        waiting = [wait_for(callers, job) for _ in range(300)]
        await waiters_reach(tw, 300)
        await tw.delete(f"/v1/jobs/{job['jobId']}")
        assert {len((await answer(wait))["payload"]) for wait in waiting} == {250_000}


async def test_waiters_are_bounded_and_one_who_hangs_up_makes_room(monkeypatch, idle):
    monkeypatch.setattr(waits, "MOST_WAITERS", 4)
    await idle.start_node()
    other = await idle.tenant("other")
    mine, theirs = await idle.create(**LATER), await other.create(**LATER)
    waiting = [wait_for(idle, mine) for _ in range(3)]
    await waiters_reach(idle, 3)
    refused = await wait_for(idle, mine)
    assert (problem(refused, 429)["code"], refused.headers["Retry-After"]) == ("wait_quota", "1")
    waiting.append(wait_for(other, theirs))
    await waiters_reach(idle, 4)
    assert "already wait" in problem(await wait_for(other, theirs), 503)["detail"]
    await idle.job(mine)

    for wait in waiting:
        wait.cancel()

    await waiters_reach(idle, 0)
    await answer(wait_for(idle, mine, "10ms"))


async def test_waits_over_nats_leave_room_for_other_requests(only_news, tw, ask):
    await tw.create(**LATER, name="j")
    request = {"jobId": "j", "wait": "60s"}
    waiting = asyncio.gather(*(ask("get", request) for _ in range(600)))
    await waiters_reach(tw, 600)
    assert (await ask("get", request | {"wait": 0.01})).body["status"] == "SCHEDULED"
    assert (await ask("get", json.dumps(request).encode() + b" " * 9000)).error == 413
    await ask("cancel", {"jobId": "j"})
    assert {reply.body["status"] for reply in await waiting} == {"CANCELLED"}


async def test_a_node_that_stops_answers_its_waiters(tw, ask):
    job = await tw.create(**LATER)
    over_http = wait_for(tw, job)
    over_nats = asyncio.create_task(ask("get", {"jobId": job["jobId"], "wait": 60}))
    await waiters_reach(tw, 2)
    await tw.stop_nodes()
    assert (await answer(over_http))["status"] == (await over_nats).body["status"] == "SCHEDULED"


async def test_a_wait_outlasts_an_outage_of_postgres(tmp_path, nats_url):
    with PostgresServer(tmp_path) as postgres:
        async with Installation(postgres.url, nats_url) as tw:
            await tw.start_node()
            job = await tw.create(**LATER)
            long, short = wait_for(tw, job), wait_for(tw, job, "5s")
            over = time.monotonic() + 5
            await waiters_reach(tw, 2)
            await asyncio.to_thread(postgres.stop)
            in_time = time.monotonic() < over
            assert (await short).status == 503 or not in_time
            await asyncio.to_thread(postgres.start)

            async def cancelled():
                return (await tw.request("DELETE", f"/v1/jobs/{job['jobId']}")).status == 200

            await eventually(cancelled)
            assert (await answer(long))["status"] == "CANCELLED"
    shutil.rmtree(postgres.data)


async def test_a_webhooks_reply_that_was_cut_says_so(tw, receiver):
    receiver.respond = lambda request: web.Response(body=json.loads(request.body))
    bodies = ["x" * 9000, "x", '{"a":1,"truncated":true}']
    jobs = await tw.create_many([{"target": receiver.url, "payload": body} for body in bodies])
    await no_fires_left(tw)
    runs = [(await tw.job(job))["lastRun"] for job in jobs]
    assert [run["resultTruncated"] for run in runs] == [True, False, False]
