"""`after` in the clients and on the command line."""

import asyncio
import json
import re
from functools import partial
from uuid import UUID

import pytest

from tests.support.command_line import tickwheel
from tests.support.installation import FAILURE
from tickwheel import TickwheelError


async def test_after_takes_jobs_in_every_form(client):
    a, b = await client.create("t", name="a"), await client.create("t")
    one, both = [a.job_id], [a.job_id, b.job_id]
    for given, ids, when in [
        ("a", one, "succeeded"),
        (a, one, "succeeded"),
        (UUID(a.job_id), one, "succeeded"),
        (["a", b], both, "succeeded"),
        ((job for job in (a, b)), both, "succeeded"),
        ({"jobs": a, "when": "failed"}, one, "failed"),
        ({"jobs": ("a", b.job_id), "when": "finished"}, both, "finished"),
    ]:
        job = await client.create("t", after=given)
        assert (job.after.jobs, job.after.when) == (ids, when)
    assert (await client.put("copy", "t", after=job.after)).after == job.after
    assert (await client.create("t", after=None)).after is None
    for write, name in ((client.create_many, "c"), (client.put_many, "d")):
        first, second = await write(
            [{"type": "t", "name": name}, {"type": "t", "name": f"{name}2", "after": [name, a]}]
        )
        assert second.after.jobs == [first.job_id, a.job_id]


async def test_a_wrong_after_is_refused(client):
    for given, cause in [
        ([], "at least 1"),
        ({"when": "failed"}, "`after.jobs` is missing"),
        ("a,b", "`after` `a,b` contains"),
    ]:
        with pytest.raises(TickwheelError, match=cause):
            await client.create("t", after=given)
    with pytest.raises(TypeError, match="expected a job"):
        await client.create("t", after=7)


async def test_the_command_line_makes_a_follower_and_says_what_became_of_it(tw):
    run, go = partial(tickwheel, tw.url, tw.key, "jobs"), asyncio.Event()

    async def fail(attempt):
        await go.wait()
        return FAILURE

    await tw.executor({"export": fail})
    await tw.create_many([{"type": "export", "name": f"e{n}", "maxRetries": 0} for n in range(12)])
    after = [f"--after=e{n}" for n in range(12)]
    made = (await run("create", "merge", "--name=merge", *after)).stdout
    assert "Once, when the 12 jobs that it follows have succeeded." in made
    made = (await run("create", "clean", "--after=merge", "--when=FAILED", "--json")).stdout
    assert json.loads(made)["after"]["when"] == "failed"
    assert "--when needs --after" in (await run("create", "a", "--when=failed", status=2)).output

    report = (await run("show", "merge")).stdout
    assert re.match(r"Waiting for other jobs\n  `e\d+`, .* and 2 more have not finished", report)
    assert re.search(r"\nFollows +Task +Status\ne0 +export .*\n(.*\n){9}and 2 more", report)
    go.set()
    await tw.finished({"jobId": "merge"})
    assert re.match("Skipped .*\n.* failed. A trigger", (await run("show", "merge")).stdout)
