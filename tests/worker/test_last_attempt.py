"""`ctx.is_last_attempt` foretells what the nodes do with a failure."""

import asyncio

import pytest
from msgspec import json

from tests.support.attempts import an_attempt
from tests.support.installation import eventually
from tests.support.tasks import no_fires_left, runs_reach
from tickwheel import Context, Retry, Snooze, Worker
from tickwheel.domain.wire import Fire
from tickwheel.testing import run_task


@pytest.fixture
def seen():
    return []


@pytest.fixture
def worker(tw, seen):
    worker = Worker(tw.nats_url, namespace=tw.namespace)

    @worker.task
    def fails(ctx, snoozes=()):
        seen.append(ctx.is_last_attempt)
        raise Snooze(0) if ctx.attempt in snoozes else Retry(after=0)

    return worker


@pytest.mark.parametrize(
    ("most", "snoozes", "expected"),
    [(0, [], [True]), (2, [], [False, False, True]), (1, [1, 3], [False, False, True, True])],
)
async def test_only_failures_bring_it_nearer(tw, worker, seen, most, snoozes, expected):
    async with worker:
        job = await tw.finished(await tw.create(type="fails", maxRetries=most, payload=snoozes))
    assert (job["status"], seen) == ("FAILED", expected)


async def test_a_replay_has_its_retries_again_and_each_last_retry_is_an_error(
    tw, worker, seen, caplog
):
    async with worker:
        job = await tw.finished(await tw.create(type="fails", maxRetries=1))
        await tw.post("/v1/dead-letters/replay", {"filter": {"jobId": job["jobId"]}})
        await runs_reach(tw, job, 4)
        await no_fires_left(tw)
    assert seen == [False, True] * 2
    levels = [r.levelname for r in caplog.records if r.name == "tickwheel.worker.runner"]
    assert levels == ["WARNING", "ERROR"] * 2


async def test_lost_attempts_use_no_retry(tw, worker, seen):
    job = await tw.create(type="fails", maxRetries=1)
    await tw.sql("UPDATE fires SET losses = 2, attempts = 2")
    async with worker:
        await tw.finished(job)
    assert seen == [False, True]


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(0, 2, [True, False, True]), (5, 1, [False, True])]
)
async def test_an_edit_shows_from_the_next_attempt_on(tw, worker, seen, before, after, expected):
    edited = asyncio.Event()

    @worker.around_run
    async def held(ctx):
        await edited.wait()
        yield

    async with worker:
        job = await tw.create(type="fails", name="n", maxRetries=before)
        await tw.until(job, status="RUNNING")
        await tw.patch("/v1/jobs/n", {"maxRetries": after})
        edited.set()
        await tw.finished(job)
    assert seen == expected


async def test_a_claim_that_is_published_again_says_it_too(tw, worker, seen):
    job = await tw.create(type="fails", maxRetries=0)
    async with worker:
        await tw.finished(job)
        # As a node leaves it that dies between the claim and its message.
        await tw.create(type="fails", maxRetries=0, schedule={"delay": "1h"})
        await tw.sql(
            "UPDATE fires SET state = 'leased', fence = nextval('fences'), lease = 3,"
            " lease_until = now(), due_at = now()"
        )

        async def ran_again():
            return len(seen) == 2

        await eventually(ran_again)
    assert seen == [True, True]


def test_it_is_false_under_a_node_that_does_not_send_it():
    attempt = an_attempt(last_attempt=True)
    *released, last = json.decode(json.encode(attempt.fire))
    attempt.fire = json.decode(json.encode(released), type=Fire)
    assert (last, Context(attempt).is_last_attempt) == (True, False)


def test_a_unit_test_chooses_it():
    def task(ctx):
        return ctx.is_last_attempt

    assert (run_task(task), run_task(task, is_last_attempt=True)) == (False, True)
