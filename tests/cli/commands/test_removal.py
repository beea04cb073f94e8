"""Changes of many jobs, and what asks first."""

import asyncio
import json
from functools import partial

import pytest

from tests.support.command_line import tickwheel
from tests.support.installation import FAILURE
from tests.support.requests import LATER
from tests.support.tasks import Task
from tickwheel import AsyncClient, TickwheelError
from tickwheel.cli import confirming

LABEL = "--label", "team:a"


@pytest.fixture
async def run(tw):
    await tw.create_many([LATER | {"name": name, "labels": {"team": "a"}} for name in "abc"])
    return partial(tickwheel, tw.url, tw.key)


async def test_pausing_resuming_and_cancelling_by_label(run):
    assert (await run("jobs", "pause", *LABEL)).stdout == "Paused 3 jobs.\n"
    assert json.loads((await run("jobs", "resume", *LABEL, "--json")).stdout) == {"count": 3}
    assert (await run("jobs", "cancel", *LABEL, "--dry-run")).stdout == "Would cancel 3 jobs.\n"
    for wrong in (["pause"], ["resume", "a", *LABEL], ["cancel", "a", "--dry-run"], ["erase"]):
        await run("jobs", *wrong, status=2)
    assert (await run("jobs", "cancel", *LABEL)).stdout == "Cancelled 3 jobs.\n"


async def test_erasing_asks_first(tw, run):
    for which in (LABEL, ["a"]):
        for answer in (None, "\n", "n\n"):
            assert "--yes" in (await run("jobs", "erase", *which, stdin=answer, status=1)).stderr
        assert (await run("jobs", "erase", *which, "--dry-run")).stdout.startswith("Would erase")
    await run("jobs", "erase", "a", "nobody", stdin="y\n", status=3)
    assert len(await tw.all("/v1/jobs")) == 3

    assert "Erased 1 job that had the name `a`." in (await run("jobs", "erase", "a", "-y")).stdout
    asked = await run("jobs", "erase", *LABEL, stdin="y\n")
    assert "Erase 2 jobs? This cannot be undone." in asked.stderr
    assert "Erased 2 jobs." in asked.stdout
    assert (await run("jobs", "erase", *LABEL)).stdout == "Erased 0 jobs.\n"


async def test_an_erase_that_broke_off_can_be_repeated(tw, run):
    await run("jobs", "erase", "a", "--yes")
    assert "no job `a`" in (await run("jobs", "erase", "a", "b", "--yes", status=3)).stderr
    (left,) = await tw.all("/v1/jobs")
    await tw.create(**LATER, name="d")

    await run("jobs", "erase", "c", left["jobId"], "d", stdin="y\n")
    assert await tw.all("/v1/jobs") == []


async def test_a_discard_leaves_what_fails_while_it_asks(tw, run, monkeypatch):
    async def fail(name):
        await tw.finished(await tw.create(type="t", name=name, maxRetries=0))

    def agree(question):
        asyncio.run_coroutine_threadsafe(fail("later"), loop).result()

    loop = asyncio.get_running_loop()
    monkeypatch.setattr(confirming, "confirm", agree)
    await tw.executor({"t": Task(FAILURE)})
    await fail("earlier")

    assert "Discarded 1 dead letter." in (await run("dead-letters", "discard", "--all")).stdout
    assert [letter["jobName"] for letter in await tw.all("/v1/dead-letters")] == ["later"]


async def test_discarding_asks_first_and_a_dead_job_can_be_corrected(tw, run):
    await tw.executor({"t": Task(FAILURE)})
    for name in "xyz":
        await tw.finished(await tw.create(type="t", name=name, maxRetries=0))
    discard = partial(run, "dead-letters", "discard")
    (letter,) = await tw.all("/v1/dead-letters", jobId="x")

    assert "replay" in (await run("jobs", "edit", "x", "--payload", "1")).stderr
    await discard(status=2)
    for unset in ("--type", "--error-code"):
        assert "is empty" in (await discard(unset, "", "--since", "1d", "-y", status=2)).stderr
    await discard("--all", stdin="n\n", status=1)
    assert (await discard("--all", "--dry-run")).stdout == "Would discard 3 dead letters.\n"
    assert "Discarded 1 dead letter." in (await discard(letter["fireId"], stdin="y\n")).stdout
    await discard(letter["fireId"], "--yes", status=3)
    async with AsyncClient(tw.url, tw.key) as client:
        with pytest.raises(TickwheelError, match="`fire_ids` is empty"):
            await client.discard([], type="t")
        assert (await client.discard(job="y")).count == 1
    assert json.loads((await discard("--type", "t", "--yes", "--json")).stdout) == {"count": 1}
