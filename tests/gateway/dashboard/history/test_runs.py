import html
import re

import pytest

from tests.gateway.dashboard.history.staging import add_runs, link, path_of
from tests.gateway.dashboard.looking import LATER
from tests.support.installation import FAILURE
from tests.support.tasks import Task


async def pages(visitor, address):
    found = []
    while address:
        found.append(seen := await visitor.get(address))
        assert seen.status == 200, seen.text
        address = link(seen, "Next page")
    return found


def ids_in(*seen):
    return [run for page in seen for run in re.findall(r'<tr id="run-(\d+)"', page.html)]


async def test_runs_are_found_by_status_task_and_time(tw, visitor, stranger):
    await tw.executor({"good": Task(), "bad": Task(FAILURE), "hang": Task(held=True)})
    runs = {}
    for name, task in (("old", "good"), ("good", "good"), ("bad", "bad"), ("slow", "hang")):
        job = await tw.finished(await tw.create(type=task, name=name, maxRetries=0, timeout="1s"))
        runs[name] = job["lastRun"]
    await tw.until(await tw.create(type="hang", name="running"), status="RUNNING")
    ((old,),) = await tw.sql(
        "UPDATE job_runs SET finished_at = finished_at - interval '2h' WHERE id = $1"
        " RETURNING finished_at + interval '1m'",
        int(runs["old"]["runId"]),
    )
    for query, names in [
        ({}, "running slow bad good old"),
        ({"status": "UNSUCCESSFUL"}, "slow bad"),
        ({"status": "failed"}, "bad"),
        ({"status": "RUNNING"}, "running"),
        ({"status": "SUCCEEDED"}, "good old"),
        ({"type": "hang"}, "running slow"),
        ({"type": "hang", "status": "UNSUCCESSFUL"}, "slow"),
        ({"last": "1h"}, "running slow bad good"),
        ({"startTime": f"{old:%Y-%m-%dT%H:%M}"}, "running slow bad good"),
        ({"endTime": old.isoformat(), "last": "1h"}, "old"),
        ({"type": "good", "status": "FAILED"}, ""),
    ]:
        seen = await visitor.get("/ui/runs", **query)
        assert re.findall(r'"row"><a[^>]*>(\w+)<', seen.html) == names.split(), query
    assert "No run matches." in seen.text

    seen = await visitor.get("/ui/runs", status="FAILED")
    fire = html.unescape(re.search(r'class="to-fire" href="([^"]+)"', seen.html)[1])
    assert fire.startswith(path_of(runs["bad"], runs["bad"]["fireId"]))
    assert "it broke" in (await visitor.get(fire)).text
    other = await stranger().sign_in((await tw.tenant("other")).key)
    assert "There are no runs in history." in (await other.get("/ui/runs")).text


@pytest.mark.parametrize("running", [49, 50, 51])
async def test_pages_have_each_run_once(tw, visitor, running):
    await tw.executor({"t": (task := Task(held=True))}, concurrency=100)
    job, *_ = await tw.create_many([{"type": "t"}] * running)
    await task.started(running)
    for name in "ab":
        await add_runs(tw, job, 30, task=name)
    expected = [run["runId"] for run in await tw.all("/v1/runs")]
    assert ids_in(*await pages(visitor, "/ui/runs")) == expected


async def test_a_long_search_goes_on_and_never_says_that_there_is_none(tw, visitor, small_steps):
    job = await tw.create(**LATER)
    await add_runs(tw, job, 2, "FAILED", "a")
    for status, task in (("SKIPPED", "a"), ("FAILED", "b"), ("SUCCEEDED", "a"), ("FAILED", "b")):
        await add_runs(tw, job, 150, status, task)
    for query, count in (("status=FAILED&type=a", 2), ("status=SUCCEEDED", 150)):
        *earlier, last = await pages(visitor, f"/ui/runs?{query}")
        assert ids_in(earlier[0]) == []
        assert "The next page looks further" in earlier[0].text
        assert not any("No run" in page.text or "no more" in page.text for page in earlier)
        expected = [run["runId"] for run in await tw.all(f"/v1/runs?{query}")]
        assert ids_in(*earlier, last) == expected
        assert len(expected) == count


async def test_a_bad_filter_is_named(visitor):
    for query, cause in [
        ({"status": "ASLEEP"}, "ASLEEP"),
        ({"type": "\0"}, "type"),
        ({"startTime": "soon"}, "startTime"),
        ({"last": "ages"}, "last"),
        ({"last": "9999999d"}, "last"),
        ({"cursor": "x"}, "cursor"),
        ({"startTime": "2030-01-02T00:00", "endTime": "2030-01-01T00:00"}, "must be earlier"),
    ]:
        seen = await visitor.get("/ui/runs", **query)
        assert (seen.status, cause.lower() in seen.text.lower()) == (422, True), query
