"""The lists of jobs: all of them, and what is due."""

import html
import re

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.looking import LATER, check_layout
from tests.support.installation import FAILURE
from tests.support.pages import take_small_steps
from tests.support.tasks import Task, waits_for

HAY = [LATER | {"name": f"hay-{n:02}"} for n in range(60)]


def names(seen):
    return re.findall(r'<a href="/ui/jobs/[-0-9a-f]{36}">([^<]+)</a>', seen.html)


def link(seen, pattern='rel="next"'):
    found = re.search(f'{pattern} href="([^"]+)"', seen.html)
    return found and html.unescape(found[1])


async def test_jobs_are_searched_filtered_and_paged(tw, visitor):
    async def listed(**query):
        return names(await visitor.get("/ui/jobs", **query))

    await tw.create_many(
        [LATER | {"name": f"Job-{n:02}", "labels": {"odd": str(n % 2)}} for n in range(60)]
    )
    await tw.create(**LATER, name="a_b")
    await tw.post("/v1/jobs/Job-07/pause")
    assert await listed(nameContains="OB-1", label="odd:1") == [f"Job-1{n}" for n in "13579"]
    assert await listed(status="PAUSED", type="") == ["Job-07"]
    assert [await listed(nameContains=text) for text in "_%\\"] == [["a_b"], [], []]
    following = link(await visitor.get("/ui/jobs", type="report"))
    assert "type=report" in following
    assert len(names(await visitor.get(following))) == 11


async def test_an_id_finds_its_job_or_the_name_that_has_it(tw, visitor):
    foreign = (await (await tw.tenant("rival")).create(**LATER))["jobId"]
    job = await tw.create(**LATER, name=f"order:{foreign}")
    by_id = await visitor.get("/ui/jobs", nameContains=f" {job['jobId'].upper()} ")
    assert by_id.headers["Location"] == f"/ui/jobs/{job['jobId']}"
    assert names(await visitor.get("/ui/jobs", nameContains=foreign)) == [job["name"]]


async def test_a_long_search_keeps_its_finds_and_says_none_only_at_the_end(
    tw, visitor, monkeypatch
):
    await tw.create_many(HAY + [LATER | {"name": name} for name in ("a-needle", "z-needle")])
    take_small_steps(monkeypatch)
    for query, wanted in (
        ({"nameContains": "needle"}, ["a-needle", "z-needle"]),
        ({"limitName": "absent"}, []),
    ):
        seen = await visitor.get("/ui/jobs", **query)
        assert "Search further" in seen.text
        while link(seen):
            assert "No job matches" not in seen.text
            seen = await visitor.get(link(seen))
        assert names(seen) == wanted
    assert "There is no limit absent." in seen.text
    assert "No job matches." in seen.text


async def test_a_long_search_goes_on_by_itself_and_refreshes(tw, page, monkeypatch):
    await tw.create_many(HAY + [LATER | {"name": name} for name in ("a-needle", "z-needle")])
    take_small_steps(monkeypatch)
    await page.goto(f"{tw.url}/ui/jobs?nameContains=needle")
    await expect(page.get_by_role("rowheader")).to_have_text(["a-needle", "z-needle"])
    await expect(page.locator("#searching")).to_have_count(0)
    await page.get_by_label("Choose z-needle").check()

    await tw.create(**LATER, name="y-needle")

    await expect(page.get_by_role("rowheader")).to_have_text(["a-needle", "y-needle", "z-needle"])
    await expect(page.get_by_label("Choose z-needle")).to_be_checked()
    await expect(page.get_by_label("Choose z-needle")).to_be_focused()


@pytest.fixture
async def incident(tw):
    await tw.executor({"slow": (slow := Task(held=True)), "bad": Task(FAILURE)})
    await tw.put("/v1/limits/one", {"concurrency": 1})
    await tw.create(type="slow", limitName="one", name="runs")
    await slow.started()
    retried = {"backoff": {"initial": "1h"}}
    berlin = {"cron": "@yearly", "timezone": "Europe/Berlin"}
    await tw.create(type="absent", name="yearly", schedule=berlin)
    await tw.post("/v1/jobs/yearly/trigger")
    await tw.create(type="absent", name="far", schedule=berlin)
    await tw.create(type="absent", name="soon", schedule={"delay": "10m"})
    await tw.create(type="absent", name="paused", paused=True)
    for reason, job in (
        ("limit", {"type": "slow", "limitName": "one", "name": "limited"}),
        ("retry", {"type": "bad", "name": "retried"} | retried),
    ):
        await waits_for(tw, await tw.create(**job), reason)
    await tw.finished(await tw.create(type="slow", name="late", timeout="1s", maxRetries=0))


async def test_a_warnings_filter_opens_exactly_its_jobs(visitor, incident):
    for query, wanted in {
        "waitingFor=worker&type=absent": ["yearly"],
        "waitingFor=limit&limitName=one": ["limited"],
        "waitingFor=any": ["yearly", "limited"],
        "waitingFor=retry": ["retried"],
        "waitingFor=capacity": [],
        "limitName=one": ["limited", "runs"],
        "failing=true": ["late", "retried"],
    }.items():
        assert names(await visitor.get(f"/ui/jobs?{query}")) == wanted, query
    assert "-01-01 00:00:00 CET" in (await visitor.get("/ui/jobs", nameContains="far")).text
    refused = await visitor.get("/ui/jobs", waitingFor="godot")
    assert (refused.status, "waitingFor" in refused.text) == (422, True)


async def test_each_filter_is_shown_and_can_be_removed(visitor):
    seen = await visitor.get("/ui/jobs?label=a:1&label=b:2&failing=0&waitingFor=any")
    for words in ("has the label b:2", "is not failing", "is due and has not started"):
        assert words in seen.text
    assert link(seen, 'class="chip"') == "/ui/jobs?failing=0&label=a%3A1&label=b%3A2"
    assert 'type="hidden" name="label" value="b:2"' in seen.html


async def test_what_is_due_comes_overdue_first_with_its_reason(tw, page, visitor, incident):
    seen = await visitor.get("/ui/due")
    assert names(seen) == ["yearly", "limited", "soon", "retried", "far"]
    assert "No live worker offers absent" in seen.text
    assert "The limit one is used up" in seen.text
    assert names(await visitor.get("/ui/due", type="absent")) == ["yearly", "soon", "far"]
    assert names(await visitor.get("/ui/due", coming="true")) == ["soon", "retried", "far"]

    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(f"{tw.url}/ui/due")
    await check_layout(page)
    await tw.delete("/v1/jobs/limited")
    await expect(page.locator("#overdue").get_by_role("rowheader")).to_have_text(["yearly"])
