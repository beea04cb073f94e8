"""Listing and replaying the fires that failed for good."""

from datetime import timedelta
from itertools import pairwise

import pytest

from tests.support.installation import FAILURE, SUCCESS
from tests.support.tasks import QUICK, Task, no_fires_left, refusal, time_of
from tickwheel.domain.wire import Outcome

REPLAY = "/v1/dead-letters/replay"


@pytest.fixture
async def task(tw):
    task = Task(FAILURE)
    gone = Task(Outcome("FAILED", error="gone", error_code="gone", retry=False))
    await tw.executor({"t": task, "gone": gone}, concurrency=500, lease=60)
    return task


async def test_dead_letters_are_filtered_and_paged(tw, task):
    await tw.create_many(
        [
            {"name": "a", "type": "t", "maxRetries": 0, "labels": {"team": "x"}},
            {"name": "b", "type": "t", "maxRetries": 0},
            {"name": "c", "type": "gone", "labels": {"team": "x"}},
        ]
    )
    await no_fires_left(tw)

    async def names(**filters):
        letters = await tw.all("/v1/dead-letters", limit=1, **filters)
        dry = await tw.post(REPLAY, {"filter": filters, "dryRun": True})
        assert dry["count"] == len(letters)
        return "".join(sorted(letter["jobName"] for letter in letters))

    assert await names() == "abc"
    assert await names(type="t") == "ab"
    assert await names(label=["team:x"]) == "ac"
    assert await names(errorCode="gone") == "c"
    assert await names(jobId="b") == "b"
    assert await names(endTime="2020-01-01T00:00Z") == ""


async def test_a_replay_keeps_the_fire_id_and_has_fresh_retries(tw, task):
    job, _ = await tw.create_many([{"type": "t", "maxRetries": 1, "backoff": QUICK}] * 2)
    await no_fires_left(tw)
    (letter,) = await tw.all("/v1/dead-letters", jobId=job["jobId"])
    task.outcome = lambda attempt: SUCCESS if attempt.fire.attempt == 2 else FAILURE

    assert (await tw.post(REPLAY, {"fireIds": [letter["fireId"]]}))["count"] == 1

    await tw.until(job, status="SUCCEEDED")
    runs = await tw.runs(job)
    assert [(run["fireId"], run["attempt"]) for run in runs] == [
        (letter["fireId"], attempt) for attempt in (1, 2, 1, 2)
    ]
    assert len(await tw.all("/v1/dead-letters")) == 1


async def test_a_replay_that_fails_again_is_a_dead_letter_again(tw, task):
    await tw.create(type="gone")
    await no_fires_left(tw)
    (before,) = await tw.all("/v1/dead-letters")

    await tw.post(REPLAY, {"all": True})

    await no_fires_left(tw)
    (after,) = await tw.all("/v1/dead-letters")
    assert after["fireId"] == before["fireId"]
    assert time_of(after["failedAt"]) > time_of(before["failedAt"])


async def test_a_replay_must_say_what_it_is_for(tw):
    assert await refusal(tw, "POST", REPLAY, {}) == (422, "invalid")
    assert await refusal(tw, "POST", REPLAY, {"all": True, "fireIds": []}) == (422, "invalid")
    assert await refusal(tw, "POST", REPLAY, {"fireIds": ["x"]}) == (422, "invalid")


async def test_twenty_thousand_are_replayed_by_one_request_at_the_given_pace(tw, task):
    await tw.create_many([{"type": "t", "maxRetries": 0}] * 20_000)
    await no_fires_left(tw, 120)
    failed = {attempt.fire_id for attempt in task.attempts}
    task.attempts, task.outcome = [], SUCCESS

    answer = await tw.post(REPLAY, {"all": True, "rate": 5000})

    await no_fires_left(tw, 120)
    assert answer == {"count": 20_000, "more": False, "dryRun": False}
    assert (len(task.attempts), {attempt.fire_id for attempt in task.attempts}) == (20_000, failed)
    due = sorted(attempt.fire.due_at for attempt in task.attempts)
    assert {b - a for a, b in pairwise(due)} == {timedelta(microseconds=200)}
    assert await tw.all("/v1/dead-letters") == []


async def test_a_dead_letter_whose_time_a_fire_has_again_is_kept(tw):
    await tw.executor({"t": Task(FAILURE)})
    past = {"runAt": "2020-01-01T00:00:00Z"}
    await tw.finished(await tw.create(name="n", type="t", maxRetries=0, schedule=past))
    await tw.sql("UPDATE jobs SET task = 'unoffered'")
    await tw.post("/v1/jobs/n/trigger")
    for schedule in ({"delay": "1h"}, past):
        await tw.patch("/v1/jobs/n", {"schedule": schedule, "paused": True})

    for dry_run in (True, False):
        assert (await tw.post(REPLAY, {"all": True, "dryRun": dry_run}))["count"] == 0
    assert len(await tw.all("/v1/dead-letters")) == 1
