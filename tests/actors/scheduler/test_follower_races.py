"""What a follower follows ends, is run again or goes, just as the follower is made or counts it."""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import pairwise

import asyncpg
import pytest

from tests.support.installation import FAILURE, SUCCESS, Api, eventually
from tests.support.pipelines import after, all_finished, start_tasks, story
from tests.support.tasks import Task, now, time_of
from tickwheel.store.followers.countdown import pass_on_endings
from tickwheel.store.upkeep import retention
from tickwheel.store.upkeep.retention import remove_finished_jobs

RAN = "SUCCEEDED", [("SUCCEEDED", None)]


@asynccontextmanager
async def locked(tw, job):
    connection = await asyncpg.connect(tw.postgres_url)
    try:
        await connection.execute("BEGIN")
        await connection.execute(
            f"SELECT FROM {tw.namespace}.jobs WHERE id = $1 FOR UPDATE", job["jobId"]
        )
        yield connection
        await connection.execute("COMMIT")
    finally:
        await connection.close()


async def a_request_waits_for_a_lock(tw):
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE $1"
    await eventually(lambda: tw.sql(waiting, "%lock_in_order%"))


async def until_answered(api, method, path, body=None, **options):
    while (reply := await api.request(method, path, body, **options)).status == 503:
        pass
    return reply


@pytest.mark.parametrize("seed", range(2))
async def test_no_follower_is_early_doubled_or_left_whatever_its_jobs_do_meanwhile(tw, seed):
    apis, dice = [Api(tw.http, tw.url, tw.key), tw], random.Random(seed)
    await tw.start_node()
    tried = Counter()

    def once_bad(attempt):
        tried[attempt.fire.job_id] += 1
        return FAILURE if tried[attempt.fire.job_id] == 1 else SUCCESS

    await tw.executor({"ok": (ok := Task()), "first": Task(), "bad": Task(once_bad)})
    await tw.executor({"ok": ok})
    fates = {"finish": "SUCCEEDED", "replay": "FAILED", "cancel": "CANCELLED"}
    kinds = [dice.choice(list(fates)) for _ in range(120)]
    moment = now() + timedelta(seconds=1.5)
    tasks = {"finish": "first", "replay": "bad"}
    jobs = await tw.create_many(
        [
            {"type": tasks.get(kind, "never"), "maxRetries": 0, "schedule": {"runAt": moment}}
            for kind in kinds
        ]
    )
    expected, first_ends = {}, {}

    async def around_the_moment():
        await asyncio.sleep((moment - now()).total_seconds() + dice.uniform(-0.2, 0.5))
        return dice.choice(apis)

    async def end(job, kind):
        api = await around_the_moment()
        if kind == "replay":
            await tw.finished(job)
            replay = {"filter": {"jobId": job["jobId"]}}
            reply = await until_answered(api, "POST", "/v1/dead-letters/replay", replay)
            assert reply.json["count"] == 1
        elif kind != "finish":
            path, first_ends[job["jobId"]] = f"/v1/jobs/{job['jobId']}", now()
            assert (await until_answered(api, "DELETE", path)).status == 200

    async def follow(chosen, when):
        request = after(*(jobs[n] for n in chosen), when=when)
        reply = await until_answered(await around_the_moment(), "POST", "/v1/jobs", request)
        assert reply.status == 201, reply.body
        endings = {fates[kinds[n]] for n in chosen}
        runs = {"succeeded": endings == {"SUCCEEDED"}, "failed": "FAILED" in endings}
        unrun = "FAILED" if "FAILED" in endings else "CANCELLED"
        expected[reply.json["jobId"]] = "SUCCEEDED" if runs.get(when, True) else unrun

    whens = "succeeded", "failed", "finished"
    await asyncio.gather(
        *map(end, jobs, kinds),
        *(follow(dice.sample(range(120), dice.randint(1, 3)), whens[n % 3]) for n in range(240)),
    )

    await all_finished(tw)
    found = {job["jobId"]: job for job in await tw.all("/v1/jobs")}
    assert {job_id: found[job_id]["status"] for job_id in expected} == expected
    ran = Counter(attempt.fire.job_id for attempt in ok.attempts)
    assert ran == {job_id: 1 for job_id, status in expected.items() if status == "SUCCEEDED"}
    runs = [run for run in await tw.all("/v1/runs") if run["startedAt"]]
    first_ends |= {run["jobId"]: time_of(run["finishedAt"]) for run in runs}  # newest first
    for attempt in ok.attempts:
        before = found[attempt.fire.job_id]["after"]["jobs"]
        began = time_of(found[attempt.fire.job_id]["lastRun"]["startedAt"])
        assert all(first_ends[job_id] < began for job_id in before)


@pytest.mark.parametrize("method", ["POST", "PUT"])
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("DELETE FROM {}.jobs", "unknown_job"),
        ("""UPDATE {}.jobs SET schedule = '{{"every": "1h"}}'""", "invalid"),
    ],
)
async def test_a_job_that_goes_or_recurs_after_its_name_was_bound_is_refused(
    tw, method, change, code
):
    first = await tw.create(type="never", name="a")
    path = "/v1/jobs" if method == "POST" else "/v1/jobs/f"
    async with locked(tw, first) as connection:
        asking = asyncio.create_task(until_answered(tw, method, path, after("a")))
        await a_request_waits_for_a_lock(tw)
        await connection.execute(change.format(tw.namespace))

    assert ((await asking).status, (await asking).json["code"]) == (422, code)
    assert not await tw.sql("SELECT FROM followers")


async def test_a_follower_that_waits_for_a_lock_delays_no_other_job(tw):
    first = await tw.create(type="never")
    async with locked(tw, first):
        asking = asyncio.create_task(until_answered(tw, "POST", "/v1/jobs", after(first)))
        await a_request_waits_for_a_lock(tw)
        await tw.create(type="never")
        assert not asking.done()
    assert (await asking).status == 201


async def test_a_follower_that_is_locked_is_passed_over_and_come_back_to(tw):
    tasks = await start_tasks(tw)
    first = await tw.create(type="slow")
    stuck, other = await tw.create_many([after(first), after(first)])

    async with locked(tw, stuck):
        tasks["slow"].release()
        assert await story(tw, other) == RAN
        assert (await tw.job(stuck))["waiting"]["reason"] == "jobs"

    assert await story(tw, stuck) == RAN


async def test_endings_count_although_their_jobs_have_left_retention(idle):
    await idle.start_node(roles="gateway")
    a, b, _, job = await idle.create_many(
        [*({"type": "never", "name": name} for name in "abc"), after(*"abc", when="finished")]
    )
    await idle.delete("/v1/jobs/a")
    async with idle.db.transaction() as session:
        await pass_on_endings(session, ["acme"], 100)
    await idle.delete("/v1/jobs/b")
    await remove_finished_jobs(idle.db.transaction, timedelta(0))
    for gone in (a, b):
        assert (await idle.request("GET", f"/v1/jobs/{gone['jobId']}")).status == 404
    await idle.start_node()
    await start_tasks(idle)

    await idle.until(job, waiting={"reason": "jobs", "detail": "`c` has not finished"})
    await idle.delete("/v1/jobs/c")

    assert await story(idle, job) == RAN
    await remove_finished_jobs(idle.db.transaction, timedelta(0))
    assert not await idle.sql("SELECT FROM jobs UNION ALL SELECT FROM follows")


async def test_retention_removes_followers_of_many_jobs_a_few_at_a_time(idle, monkeypatch):
    monkeypatch.setattr(retention, "LINKS", 100)
    await idle.start_node(roles="gateway")
    jobs = await idle.create_many([{"type": "never"}] * 50)
    await idle.create_many([after(*jobs, labels={"a": "b"})] * 20)
    await idle.delete("/v1/jobs", label="a:b")
    left = [1000]

    @asynccontextmanager
    async def step():
        async with idle.db.transaction() as session:
            yield session
        left.append(len(await idle.sql("SELECT FROM follows")))

    await remove_finished_jobs(step, timedelta(0))

    assert left[-1] == 0
    assert max(before - then for before, then in pairwise(left)) <= 150


async def test_two_nodes_that_both_pass_on_endings_count_each_once(idle):
    await idle.start_node(roles="gateway")
    names = [f"e{n}" for n in range(200)]
    gone = [{"type": "never", "name": name, "labels": {"a": "b"}} for name in names]
    followers = [after(*names[n : n + 50], "stays", when="finished") for n in range(0, 150, 5)]
    await idle.create_many([*gone, {"type": "never", "name": "stays"}, *followers])
    await idle.delete("/v1/jobs", label="a:b")

    async def sequence(most):
        while await idle.sql("SELECT FROM endings LIMIT 1"):
            async with idle.db.transaction() as session:
                await pass_on_endings(session, ["acme"], most)

    await asyncio.gather(*map(sequence, (13, 40, 170)))

    assert [row["awaited"] for row in await idle.sql("SELECT awaited FROM followers")] == [1] * 30
