"""Discarding dead letters, and correcting a job for the replay of one."""

from datetime import timedelta

import pytest

from tests.support.installation import FAILURE, SUCCESS
from tests.support.tasks import Task, no_fires_left, payloads, refusal
from tickwheel.gateway.service.bulk import discards
from tickwheel.store.upkeep import retention

PATH = "/v1/dead-letters"


@pytest.fixture
async def task(tw):
    await tw.executor({"t": (task := Task(FAILURE))})
    labelled = {"type": "t", "maxRetries": 0}
    await tw.create_many([labelled | {"name": n, "labels": {"is": n}} for n in "abcdefgh"])
    await no_fires_left(tw)
    return task


async def left(tw):
    return "".join(sorted(letter["jobName"] for letter in await tw.all(PATH)))


async def test_they_are_chosen_as_for_a_replay(tw, task, monkeypatch):
    monkeypatch.setattr(discards, "STEP", 2)
    ids = {letter["jobName"]: letter["fireId"] for letter in await tw.all(PATH)}
    stranger = await tw.tenant("stranger")
    for query in ({"fireId": ids["a"]}, {"all": "true"}, {"type": "t"}):
        assert await stranger.delete(PATH, **query) == {"count": 0}

    assert await tw.delete(PATH, all="true", dryRun="true") == {"count": 8}
    assert await tw.delete(PATH, fireId=[ids[name] for name in "aab"]) == {"count": 2}
    assert await tw.delete(PATH, jobId="c") == await tw.delete(PATH, label="is:d") == {"count": 1}
    assert await tw.delete(PATH, type="t", errorCode="other") == {"count": 0}
    assert await left(tw) == "efgh"
    assert len(await tw.all("/v1/runs")) == 8

    await retention.remove_finished_jobs(tw.db.transaction, timedelta(0))
    assert sorted(job["name"] for job in await tw.all("/v1/jobs")) == list("efgh")
    assert await tw.delete(PATH, all="true") == {"count": 4}


async def test_a_request_must_say_which(tw, task):
    (letter, *_) = await tw.all(PATH)
    for query in (
        *("", "type=", "jobId=&label=", "fireId=", "all=false", "dryRun=true", "fireId=x"),
        *("all=true&type=t", f"fireId={letter['fireId']}&all=true", "all=true&limit=1"),
    ):
        assert await refusal(tw, "DELETE", f"{PATH}?{query}") == (422, "invalid"), query
    assert await refusal(tw, "DELETE", f"{PATH}?jobId=nobody") == (404, "not_found")
    assert await left(tw) == "abcdefgh"


async def test_a_replay_runs_the_corrected_job(tw, task):
    await tw.executor({"mended": (mended := Task(SUCCESS))})
    (letter,) = await tw.all(PATH, jobId="a")
    large = "x" * 10_000

    job = await tw.patch("/v1/jobs/a", {"type": "mended", "payload": large, "name": "a"})

    assert (job["status"], job["version"]) == ("FAILED", 2)
    assert job["warnings"] == [
        "the job stays FAILED: to run it as it is now, replay its dead letter"
    ]
    assert await tw.sql("SELECT FROM jobs WHERE holds_name UNION ALL SELECT FROM fires") == []
    await tw.post(f"{PATH}/replay", {"fireIds": [letter["fireId"]]})
    await tw.until(job, status="SUCCEEDED")
    assert (payloads(mended), mended.attempts[0].fire_id) == ([large], letter["fireId"])


async def test_a_correction_cannot_revive_a_job_and_needs_a_dead_letter(tw, task):
    finished = 409, "job_finished"
    for body in ({"schedule": {"delay": "1h"}}, {"paused": False}, {"name": "z"}, {"name": None}):
        assert await refusal(tw, "PATCH", "/v1/jobs/a", body) == finished
    assert await refusal(tw, "POST", "/v1/jobs/a/pause") == finished
    await tw.delete(PATH, jobId="a")
    assert await refusal(tw, "PATCH", "/v1/jobs/a", {"payload": 1}) == finished


@pytest.mark.parametrize("query", ["jobId=&type=t", "fireId=&all=true", "type=t&label=%20"])
async def test_an_empty_filter_is_refused_since_more_would_go_than_was_meant(tw, task, query):
    assert await refusal(tw, "DELETE", f"{PATH}?{query}") == (422, "invalid")
    assert await left(tw) == "abcdefgh"
