"""When followers run, and when they are skipped."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.pipelines import after, all_counted, all_finished, start_tasks, story
from tests.support.tasks import QUICK, Task, runs_reach, time_of
from tickwheel.domain.wire import Outcome
from tickwheel.store.followers.countdown import pass_on_endings

BAD = {"type": "bad", "maxRetries": 0}
RAN = "SUCCEEDED", [("SUCCEEDED", None)]
FAILED, CANCELLED = ((status, [("SKIPPED", "after")]) for status in ("FAILED", "CANCELLED"))


def pipeline(exports):
    names = [f"export-{n}" for n in range(len(exports))]
    return [
        *(export | {"name": name} for export, name in zip(exports, names, strict=True)),
        after(*names, name="merge"),
        after("merge", name="notice"),
        after("merge", name="clean-up", when="failed"),
    ]


@pytest.mark.parametrize(
    ("last", "expected"), [({"type": "ok"}, [RAN, RAN, CANCELLED]), (BAD, [FAILED, FAILED, RAN])]
)
async def test_a_pipeline_of_a_thousand_jobs_on_several_nodes(tw, last, expected):
    await asyncio.gather(tw.start_node(), tw.start_node())
    await start_tasks(tw)
    await start_tasks(tw)

    *exports, merge, notice, clean_up = await tw.create_many(
        pipeline([{"type": "ok"}] * 996 + [last])
    )

    assert [await story(tw, job) for job in (merge, notice, clean_up)] == expected
    await all_finished(tw)
    ids = {job["jobId"] for job in exports}
    ends = [time_of(run["finishedAt"]) for run in await tw.all("/v1/runs") if run["jobId"] in ids]
    (run,) = await tw.runs(merge)
    assert len(ends) == 997
    assert timedelta(0) <= time_of(run["scheduledFor"]) - max(ends) <= timedelta(microseconds=1)
    assert time_of(run["startedAt"] or run["finishedAt"]) > max(ends)
    letters = await tw.all("/v1/dead-letters")
    assert [letter["jobName"] for letter in letters] == ["export-996"] * (last is BAD)


@pytest.mark.parametrize("already", [False, True])
async def test_each_condition_meets_each_ending(tw, already):
    ok, bad, gone = await tw.create_many([{"type": "ok"}, BAD, {"type": "never"}])

    async def end_them():
        await start_tasks(tw)
        await tw.delete(f"/v1/jobs/{gone['jobId']}")
        await asyncio.gather(tw.finished(ok), tw.finished(bad))

    cases = [
        ([ok], RAN, CANCELLED),
        ([ok, bad], FAILED, RAN),
        ([ok, gone], CANCELLED, CANCELLED),
        ([gone, bad], FAILED, RAN),
    ]
    if already:
        await end_them()
    jobs = await tw.create_many(
        [after(*case[0], when=w) for case in cases for w in ("succeeded", "failed", "finished")]
    )
    if not already:
        await end_them()

    expected = [fate for _, succeeded, failed in cases for fate in (succeeded, failed, RAN)]
    assert [await story(tw, job) for job in jobs] == expected
    assert bad["jobId"] in (await tw.job(jobs[3]))["lastRun"]["error"]


async def test_a_failure_decides_nothing_until_the_others_have_finished_nor_does_a_retry(tw):
    tasks = await start_tasks(tw)
    retried = await tw.create(type="bad", backoff={"initial": "1h"})
    failed, slow = await tw.create(**BAD), await tw.create(type="slow")
    jobs = await tw.create_many([after(failed, slow), after(retried, when="finished")])
    await asyncio.gather(tw.finished(failed), runs_reach(tw, retried, 1))
    await all_counted(tw)
    assert [(await tw.job(job))["waiting"]["reason"] for job in jobs] == ["jobs", "jobs"]

    tasks["slow"].release()

    assert await story(tw, jobs[0]) == FAILED
    assert not tasks["ok"].attempts


async def test_the_first_ending_counts_whatever_a_replay_does(tw):
    tasks = await start_tasks(tw)
    first, slow = await tw.create(name="first", **BAD), await tw.create(type="slow")
    waiting = await tw.create(**after(first, slow))
    await tw.finished(first)
    tasks["bad"].outcome = SUCCESS
    await tw.post("/v1/dead-letters/replay", {"all": True})
    await tw.until(first, status="SUCCEEDED")
    later = await tw.create(**after("first"))

    tasks["slow"].release()

    assert [await story(tw, job) for job in (waiting, later)] == [FAILED, FAILED]
    assert "goes by that first ending" in later["warnings"][0]


async def test_a_trigger_runs_a_follower_that_was_skipped_for_a_failure(tw):
    await start_tasks(tw)
    _, job = await tw.create_many([BAD | {"name": "a"}, after("a", name="f")])
    await tw.finished(job)

    await tw.post("/v1/jobs/f/trigger")

    assert await story(tw, job) == ("SUCCEEDED", [("SKIPPED", "after"), ("SUCCEEDED", None)])


@pytest.mark.parametrize("overlap", ["allow", "queue"])
async def test_a_trigger_adds_a_fire_to_a_follower_that_waits_and_does_not_end_it(tw, overlap):
    tasks = await start_tasks(tw)
    _, job, last = await tw.create_many(
        [{"type": "slow", "name": "a"}, after("a", name="f", overlap=overlap), after("f")]
    )
    await tw.post("/v1/jobs/f/trigger")
    await runs_reach(tw, job, 1)
    assert [(await tw.job(j))["waiting"]["reason"] for j in (job, last)] == ["jobs", "jobs"]

    tasks["slow"].release()

    assert await story(tw, job) == ("SUCCEEDED", [("SUCCEEDED", None)] * 2)
    assert await story(tw, last) == RAN


async def test_a_follower_that_is_skipped_while_a_trigger_runs_ends_as_that_does(tw):
    tasks = await start_tasks(tw)
    _, job, last = await tw.create_many(
        [{"type": "never", "name": "a"}, after("a", name="f", type="slow"), after("f")]
    )
    await tw.post("/v1/jobs/f/trigger")
    await tasks["slow"].started()
    await tw.delete("/v1/jobs/a")
    await runs_reach(tw, job, 1)

    tasks["slow"].release()

    assert await story(tw, job) == ("SUCCEEDED", [("SKIPPED", "after"), ("SUCCEEDED", None)])
    assert await story(tw, last) == RAN


async def test_a_cancelled_follower_never_runs_and_its_own_followers_go_on(tw):
    tasks = await start_tasks(tw)
    first, job, last = await tw.create_many(
        [{"type": "slow", "name": "a"}, after("a", name="f"), after("f", when="finished")]
    )
    await tw.delete("/v1/jobs/f")
    assert await story(tw, last) == RAN

    tasks["slow"].release()

    await all_finished(tw)
    assert (await story(tw, first), await story(tw, job)) == (RAN, ("CANCELLED", []))


async def test_a_job_that_misses_its_deadline_has_failed(tw):
    await start_tasks(tw)
    late = {"type": "never", "name": "a", "deadline": "100ms"}
    _, job = await tw.create_many([late, after("a", when="failed")])
    assert await story(tw, job) == RAN


@pytest.mark.parametrize(
    "outcome",
    [
        FAILURE,
        Outcome("FAILED", error="later", error_code="snoozed", retry_after=3600, snoozed=True),
    ],
    ids=["failed", "snoozed"],
)
async def test_an_attempt_before_a_reschedule_does_not_make_a_missed_deadline_a_success(
    tw, outcome
):
    await start_tasks(tw)
    await tw.executor({"tried": Task(outcome)})
    first, job = await tw.create_many(
        [{"type": "tried", "name": "a", "backoff": {"initial": "1h"}}, after("a")]
    )
    await runs_reach(tw, first, 1)
    await tw.put("/v1/holds/tried", {})

    await tw.patch("/v1/jobs/a", {"schedule": {"delay": "0s"}, "deadline": "1s"})

    assert await story(tw, job) == FAILED
    assert (await tw.job(first))["status"] == "FAILED"


async def test_the_deadline_counts_from_when_it_became_free_also_after_an_edit(tw):
    long_ago = {"runAt": "2020-01-01T00:00:00Z"}
    first = await tw.create(type="never")
    job = await tw.create(**after(first, when="finished", deadline="1h", schedule=long_ago))
    await tw.delete(f"/v1/jobs/{first['jobId']}")
    await all_counted(tw)
    await tw.patch(f"/v1/jobs/{job['jobId']}", {"backoff": QUICK})

    await start_tasks(tw)

    assert await story(tw, job) == RAN


async def test_alerts_hear_of_a_skip_for_a_failure_and_not_of_a_clean_up_that_was_not_needed(tw):
    await tw.put("/v1/alerts/a", {"target": f"{tw.url}/healthz", "on": ["skipped"]})
    await tw.sql("UPDATE alerts SET quiet_until = now() + interval '1 day'")
    await start_tasks(tw)
    await tw.create_many(
        [{"type": "ok", "name": "a"}, after("a", when="failed"), BAD | {"name": "b"}, after("b")]
    )
    await all_finished(tw)
    assert [tuple(row) for row in await tw.sql("SELECT kind, count FROM alert_events")] == [
        ("skipped", 1)
    ]


async def steps_until_done(tw, most):
    """Takes the sequencer's steps, and gives how many followers each has ended or freed."""
    count, steps = "SELECT count(*) FROM followers", []
    while await tw.sql("SELECT FROM endings LIMIT 1"):
        ((before,),) = await tw.sql(count)
        async with tw.db.transaction() as session:
            await pass_on_endings(session, ["acme"], most)
        steps.append(before - (await tw.sql(count))[0][0])
    return steps


async def test_a_chain_of_a_thousand_that_loses_its_head_ends_in_a_few_bounded_steps(idle):
    await idle.start_node(roles="gateway")
    chain = [after(f"j{n}", name=f"j{n + 1}") for n in range(999)]
    await idle.create_many([{"type": "never", "name": "j0"}, *chain])
    await idle.delete("/v1/jobs/j0")

    steps = await steps_until_done(idle, most=300)

    assert (sum(steps), max(steps)) == (999, 301)
    assert len(steps) < 10
    assert len(await idle.all("/v1/jobs", status="CANCELLED")) == 1000


async def test_a_chain_of_a_thousand_fails_with_its_head(tw):
    await start_tasks(tw)
    chain = [after(f"j{n}", name=f"j{n + 1}") for n in range(999)]
    await tw.create_many([BAD | {"name": "j0"}, *chain])
    await all_finished(tw)
    assert len(await tw.all("/v1/jobs", status="FAILED")) == 1000
    assert len(await tw.all("/v1/runs", errorCode="after")) == 999
    assert len(await tw.all("/v1/dead-letters")) == 1


async def test_very_many_followers_of_one_job_are_freed_in_steps_that_tenants_share(idle):
    await idle.start_node(roles="gateway")
    other = await idle.tenant("other")
    for api, count in ((idle, 2500), (other, 1)):
        await api.create(type="never", name="a")
        await api.create_many([after("a", when="finished")] * count)
        await api.delete("/v1/jobs/a")

    async with idle.db.transaction() as session:
        step = await pass_on_endings(session, ["acme", "other"], 1000)

    assert step.unfinished == ["acme"]
    assert (await other.all("/v1/jobs"))[0]["nextRunAt"]
    assert await steps_until_done(idle, most=1000) == [1000, 1000]


async def test_endings_are_found_without_news(idle):
    await idle.start_node(roles="gateway")
    _, job = await idle.create_many([{"type": "never", "name": "a"}, after("a")])
    await idle.delete("/v1/jobs/a")
    await eventually(lambda: idle.sql("SELECT FROM endings"))

    await idle.start_node()

    assert await story(idle, job) == CANCELLED
