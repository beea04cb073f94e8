"""Schedules beside their tasks, as workers apply them."""

import asyncio
import socket
from dataclasses import dataclass
from enum import Enum

import msgspec
import pydantic
import pytest

from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL
from tests.support.worker_site import Site
from tickwheel import Client, Worker
from tickwheel.client import applying
from tickwheel.domain.problems import Invalid
from tickwheel.store.upkeep.retention import remove_jobs
from tickwheel.worker.schedules import scheduled_jobs

JOB = "/v1/jobs/shop.report"


@dataclass
class Region:
    name: str


def report(region: Region):
    return region.name


def shop(tw, *, url=None, key=None, name="shop", apply=True, **options):
    client = Client(url or tw.url, key or tw.key)
    worker = Worker(tw.nats_url, name=name, namespace=tw.namespace, client=client, apply=apply)
    worker.task("report", **{"every": "1h", "payload": Region("north")} | options)(
        lambda region: region["name"]
    )
    return worker


async def start(worker):
    async with worker:
        pass


async def state(tw):
    job = await tw.get(JOB)
    return {name: job[name] for name in ("jobId", "version", "nextRunAt", "status", "schedule")}


async def test_the_job_has_the_tasks_options_and_runs(tw):
    async with shop(tw, every="1s", max_retries=2, labels={"team": "a"}):
        job = await tw.get(JOB)
        assert (job["type"], job["maxRetries"]) == ("report", 2)
        assert job["labels"] == {"team": "a", "tickwheel.set": "shop"}

        async def results():
            return [run["result"] for run in await tw.runs(job) if run["result"]]

        assert (await eventually(results))[0] == "north"


@pytest.mark.parametrize("edit", [{}, {"paused": True}, {"schedule": {"every": "5h"}}])
async def test_ten_workers_apply_once_and_ten_more_change_nothing(tw, edit):
    await asyncio.gather(*(start(shop(tw)) for _ in range(10)))
    assert [job["version"] for job in await tw.all("/v1/jobs")] == [1]
    await tw.patch(JOB, edit)
    before = await state(tw)
    await asyncio.gather(*(start(shop(tw)) for _ in range(10)))
    assert await state(tw) == before


async def test_a_change_is_applied_and_an_old_worker_does_not_revert_it(tw, caplog):
    await start(shop(tw))
    await tw.post(f"{JOB}/pause")
    await start(shop(tw, every="2h"))
    changed = await state(tw)
    assert (changed["schedule"], changed["status"]) == ({"every": "2h"}, "PAUSED")
    await start(shop(tw))
    assert await state(tw) == changed
    assert "shop.report were changed, cancelled or removed" in caplog.text


async def test_a_cancelled_job_stays_away_also_once_retention_has_removed_it(tw):
    await start(shop(tw))
    job = await tw.delete(JOB)
    await start(shop(tw))
    assert [job["status"] for job in await tw.all("/v1/jobs")] == ["CANCELLED"]
    async with tw.db.transaction() as session:
        await remove_jobs(session, [job["jobId"]])
    await start(shop(tw))
    assert await tw.all("/v1/jobs") == []


async def test_more_schedules_than_fit_a_batch(tw):
    worker = shop(tw)
    for number in range(1000):
        worker.task(f"t{number}", cron="@yearly")(lambda: None)
    async with applying.applying(worker._clients.awaited, scheduled_jobs("shop", worker._offers)):
        count = "SELECT FROM jobs HAVING count(*) = 1001"
        await eventually(lambda: tw.sql(count))


async def test_a_refusal_stops_the_start_and_says_why(tw):
    reader = await tw.tenant("acme", read_only=True)
    await tw.create(type="t", name="taken.report", labels={"tickwheel.set": "x"}, paused=True)
    for options, cause in (
        ({"key": "wrong"}, "unknown or revoked"),
        ({"key": reader.key}, "read-only"),
        ({"limit_name": "few"}, "the task `report`: .* no limit `few`"),
        ({"name": "taken"}, "the task `report`: .* belongs to the set `x`"),
    ):
        with pytest.raises(Invalid, match=f"{cause}.*\n.*--no-apply"):
            await start(shop(tw, **options))
        await start(shop(tw, apply=False, **options))
    assert [job["version"] for job in await tw.all("/v1/jobs")] == [1]


@pytest.mark.parametrize("refused", [False, True])
async def test_while_the_gateway_is_away_it_works_and_keeps_trying(tw, caplog, refused):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with shop(tw, url=f"http://127.0.0.1:{port}", key="wrong" if refused else None):
        await tw.until(await tw.create(type="report", payload={"name": "x"}), status="SUCCEEDED")
        assert "cannot be applied yet" in caplog.text
        await tw.start_node(roles="gateway", port=port)
        if refused:
            await eventually(lambda: "were not applied: the API key is unknown" in caplog.text)
        else:
            await eventually(lambda: tw.all("/v1/jobs", namePrefix="shop.report"))


async def test_a_gateway_that_never_answers_holds_up_neither_start_nor_stop(
    tw, monkeypatch, caplog
):
    monkeypatch.setattr(applying, "START_WAIT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        await start(shop(tw, url=f"http://127.0.0.1:{mute.getsockname()[1]}"))
    assert "still trying" in caplog.text


async def test_the_command_needs_a_key_only_for_schedules_that_it_applies(tw, tmp_path):
    with Site(tw, tmp_path) as site:
        (tmp_path / "tasks.py").write_text(
            "from tickwheel import Worker\nworker = Worker(name='shop')\n"
            "worker.task('a', every='1h')(lambda: 0)\nworker.task('b', every='1h')(lambda: 0)\n"
            "worker.task('c')(lambda: 0)"
        )
        command, keyless = [TICKWHEEL, "worker", "tasks"], {"url": tw.url, "api_key": ""}
        refused = site.start(*command, "--processes=2", **keyless)
        assert await asyncio.to_thread(refused.wait, 60) == 1
        assert site.log.count("no API key") == 1
        site.start(*command, "--no-apply", **keyless)
        site.start(*command, "--tasks=c", **keyless)
        site.start(*command, "--tasks=b", "--processes=2", url=tw.url, api_key=tw.key)
        await eventually(lambda: site.log.count("Ready for") == 4, 90)
        assert [job["name"] for job in await tw.all("/v1/jobs")] == ["shop.b"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("shop", {"cron": "61 * * * *"}, "`cron`"),
        ("shop", {"cron": 5}, "cron"),
        ("shop", {"cron": "at(2099-01-01T00:00:00)"}, "must recur"),
        ("shop", {"cron": "@daily", "every": "1h"}, "keep one"),
        ("shop", {"cron": "@daily", "timezone": "Europe/Berln"}, "Europe/Berlin"),
        ("shop", {"timezone": "UTC"}, "`timezone` needs a schedule"),
        ("shop", {"payload": {"name": "x"}}, "`payload` needs a schedule"),
        ("shop", {"every": "1h"}, "needs a payload"),
        ("shop", {"every": "1h", "payload": {"name": 1}}, "does not fit"),
        ("shop", {"every": "1h", "payload": object()}, "cannot be written as JSON"),
        ("shop", {"every": "1h", "payload": "x" * 300_000}, "256 KiB"),
        ("shop", {"every": "1h", "labels": {"tickwheel.set": "x"}}, "remove it"),
        ("s" * 199, {"every": "1h"}, "over 200 characters"),
        (None, {"every": "1h"}, "Worker.name="),
    ],
    ids=lambda value: str(value)[:30],
)
def test_check_names_the_task_that_has_a_mistake(name, options, cause):
    worker = Worker("nats://127.0.0.1:9", name=name)
    worker.task(**options)(report)
    with pytest.raises(Invalid, match=f"the task `report`.*{cause}"):
        worker.check()


Letter = Enum("Letter", {letter: letter for letter in "abcdefgh"})


class Model(pydantic.BaseModel):
    some_letters: set[str] = pydantic.Field(alias="someLetters")


class Renamed(msgspec.Struct, rename="camel"):
    some_letters: frozenset[Letter]


@dataclass
class Holder:
    items: list[object]


@pytest.mark.parametrize(
    ("payload", "written"),
    [
        (set("hgfedcba"), "SET"),
        ({2: set(Letter), 1: ["b", "a", 0.1, 10**30]}, f'{{"2":SET,"1":["b","a",0.1,{10**30}]}}'),
        (Model(someLetters=set("hgfedcba")), '{"someLetters":SET}'),
        (Holder([Renamed(frozenset(Letter))]), '{"items":[{"someLetters":SET}]}'),
    ],
)
def test_a_set_in_a_payload_has_one_order_and_all_else_keeps_its_own(payload, written):
    worker = Worker(name="shop")
    worker.task("a", every="1h", payload=payload)(lambda payload: None)
    (job,) = scheduled_jobs("shop", worker._offers)
    letters = '["a","b","c","d","e","f","g","h"]'
    assert bytes(job["payload"]).decode() == written.replace("SET", letters)


def test_a_subclass_keeps_attributes_of_its_own():
    class Own(Worker):
        name = "own"

        def apply(self):
            return self.name

    assert Own().apply() == "own"
