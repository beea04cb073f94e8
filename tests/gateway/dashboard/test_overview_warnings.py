"""Each cause of waiting has its own warning, which links to the jobs concerned."""

import html
import re
from urllib.parse import parse_qsl

import pytest

from tests.gateway.dashboard.looking import LATER
from tests.support.command_line import tickwheel
from tests.support.installation import eventually
from tests.support.pipelines import after
from tests.support.tasks import Task
from tickwheel.store import backlog


async def warnings(visitor, path="/ui/"):
    """The text of each, with the filters of its link to jobs."""
    found = []
    for block in re.findall(
        r'<div id="warning-.*?</div>.*?</div>', (await visitor.get(path)).html, re.S
    ):
        link = re.search(r'href="/ui/jobs\?([^"]*)"', block)
        text = " ".join(html.unescape(re.sub("<[^>]*>", "", block)).split())
        found.append((text, link and dict(parse_qsl(html.unescape(link[1])))))
    return found


async def opened(visitor, filters):
    """The ids of the jobs that such a link opens."""
    return set(re.findall(r'<tr id="job-([^"]+)"', (await visitor.get("/ui/jobs", **filters)).html))


async def age(tw):
    await tw.sql("UPDATE fires SET due_at = due_at - interval '1min' WHERE started_at IS NULL")


@pytest.mark.parametrize(
    ("limit", "cap"),
    [
        ({"concurrency": 1, "rate": 50, "per": "1h"}, "It allows 1 at once"),
        ({"concurrency": 9, "rate": 1, "per": "1h"}, "It allows 1 start in 1h"),
        ({"concurrency": 9, "perKey": {"concurrency": 1}}, "It allows each key 1 at once"),
        ({"perKey": {"rate": 1, "per": "1h"}}, "It allows each key 1 start in 1h"),
    ],
)
async def test_a_full_limit_is_named_with_the_cap_that_binds(tw, visitor, limit, cap):
    await tw.executor({"t": (task := Task(held=True))})
    await tw.put("/v1/limits/few", limit)
    await tw.create_many([{"type": "t", "limitName": "few", "limitKey": "k"}] * 4)
    await task.started(1)
    await age(tw)

    for path in ("/ui/", "/ui/tasks"):
        ((text, jobs),) = await warnings(visitor, path)
        assert re.match(rf"t waits for the limit few 3 due, the oldest for \d+ s\. {cap}", text)
        assert jobs == {"type": "t", "limitName": "few", "waitingFor": "any"}
        assert len(await opened(visitor, jobs)) == 3
    status = await tickwheel(tw.url, tw.key, "status")
    assert "`t` waits for the limit `few`" in status.output
    assert "behind" not in status.output


async def test_busy_workers_are_blamed_and_not_a_limit_that_has_room(tw, visitor):
    await tw.executor({"hog": (hog := Task(held=True)), "t": Task()}, concurrency=2)
    await tw.create_many([{"type": "hog"}] * 2)
    await hog.started(2)
    await tw.put("/v1/limits/few", {"concurrency": 3})
    await tw.create_many([{"type": "t", "limitName": "few"}] * 5)
    await age(tw)

    ((text, jobs),) = await warnings(visitor)

    assert text.startswith("t waits for a free slot 5 due")
    assert "2 of hog" in text
    assert jobs == {"type": "t", "waitingFor": "capacity"}
    assert len(await opened(visitor, jobs)) == 5


async def test_a_stopped_worker_is_mentioned_before_anything_is_due(tw, visitor):
    worker = await tw.executor({"report": Task(), "mail": Task(), "unused": Task()})
    await tw.create(**LATER, name="first")
    await tw.create(**after("first", type="mail"))
    await eventually(lambda: len(tw.nodes[0].subject.membership.roster.executors) == 4)
    assert await warnings(visitor) == []

    await worker.stop()

    found = await eventually(lambda: warnings(visitor))
    assert [jobs for _, jobs in found] == [
        {"type": task, "status": "SCHEDULED"} for task in ("mail", "report")
    ]
    assert found[1][0].startswith("No worker offers report Nothing is due yet")
    assert "No worker offers `report`" in (await tickwheel(tw.url, tw.key, "status")).output
    await tw.create(type="report")
    assert (await warnings(visitor))[0][1] == {"type": "report", "waitingFor": "worker"}
    await tw.put("/v1/holds/report", {})
    text, jobs = (await warnings(visitor))[0]
    assert text.startswith("report is on hold 1 due.")
    assert jobs == {"type": "report", "waitingFor": "any"}


@pytest.mark.parametrize("more", [{}, {"label": "team:a"}, {"order": "createdAt"}])
async def test_a_paused_job_counts_only_with_a_fire_that_was_triggered(tw, visitor, more):
    report = {"type": "report", "labels": {"team": "a"}}
    triggered = await tw.create(**report, paused=True)
    await tw.create(**report, paused=True)
    assert await warnings(visitor) == []

    await tw.post(f"/v1/jobs/{triggered['jobId']}/trigger", {})
    due = await tw.create(**report)
    await tw.create(**LATER)

    ((text, jobs),) = await warnings(visitor)
    assert text.startswith("No worker offers report 2 due")
    for reason in ({}, {"waitingFor": "any"}):
        assert await opened(visitor, jobs | more | reason) == {triggered["jobId"], due["jobId"]}


async def test_an_attempt_that_will_not_stop_is_told_from_those_beside_it(tw, visitor):
    await tw.executor({"t": (task := Task(held=True))})
    stuck, sound = [await tw.create(type="t", timeout=timeout) for timeout in ("1h", "3h")]
    await task.started(2)
    await tw.sql("UPDATE fires SET started_at = started_at - interval '2h'")

    ((text, jobs),) = await warnings(visitor)

    assert text.startswith("1 attempt of t will not stop")
    assert await opened(visitor, jobs) == {stuck["jobId"]}
    assert await opened(visitor, {"overdue": "false"}) == {sound["jobId"]}


async def test_warnings_beyond_the_first_five_are_still_named(tw, visitor):
    await tw.create_many([{"type": f"t{n}"} for n in range(5)] + [LATER])

    assert len(await warnings(visitor)) == 5
    assert "No worker offers report. See these under Tasks" in (await visitor.get("/ui/")).text


async def test_a_large_backlog_is_cut_short_until_its_count_is_stored(tw, visitor, monkeypatch):
    await tw.stop_nodes()
    monkeypatch.setattr(backlog, "QUICK", 200)
    await tw.start_node(roles="gateway")
    await tw.put("/v1/limits/few", {"rate": 1, "per": "1h"})
    await tw.create_many([{"type": "t", "limitName": "few", "limitKey": f"{n}"} for n in range(30)])
    await age(tw)

    text = (await visitor.get("/ui/")).text
    assert "still being counted" in text
    assert "4 or more due now" in text
    text = (await visitor.get("/ui/due")).text
    assert ("still being counted" in text, "4 or more" in text) == (True, True)
    assert (await tw.get("/v1/stats"))["backlog"] == 30

    await tw.start_node(roles="scheduler")
    await tw.executor({"t": Task()})

    async def names_the_limit():
        text = (await visitor.get("/ui/")).text
        return "t waits for the limit few 29 due" in text and "still being" not in text

    await eventually(names_the_limit)
