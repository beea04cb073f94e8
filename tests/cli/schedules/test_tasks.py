"""`tickwheel apply MODULE:ATTR`."""

import asyncio
import json
import secrets
import sys

import pytest

from tickwheel import Client, Worker
from tickwheel.cli.commands.apply import apply_worker
from tickwheel.cli.connection import Exit, Failure


@pytest.fixture
def release(tw, tmp_path, monkeypatch):
    """Writes a module whose tasks have these options, and gives its worker's address."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name="shop", **tasks):
        module = f"m{secrets.token_hex(5)}"
        lines = [
            "from tickwheel import Client, Worker",
            "print('imported')",
            f"worker = Worker({tw.nats_url!r}, namespace={tw.namespace!r}, name={name!r},",
            f"    client=Client({tw.url!r}, {tw.key!r}))",
            *(f"worker.task({task!r}, **{o!r})(lambda payload: 0)" for task, o in tasks.items()),
        ]
        (tmp_path / f"{module}.py").write_text("\n".join(lines))
        return f"{tmp_path}/{module}.py:worker"

    return write


async def start(target):
    async with sys.modules[target.rpartition("/")[2].partition(".")[0]].worker:
        pass


async def live(tw):
    jobs = await tw.all("/v1/jobs", status="SCHEDULED")
    return {job["name"]: job["schedule"]["every"] for job in jobs}


async def test_deploy_prune_and_roll_back(tw, run, release):
    old = release(a={"every": "1h"}, b={"every": "1h"})
    new = release(a={"every": "2h"}, b={})
    report = json.loads((await run("apply", old, "--dry-run", "--json")).stdout)
    assert [change["name"] for change in report["changes"]] == ["shop.a", "shop.b"]
    assert await tw.sql("SELECT FROM jobs UNION ALL SELECT FROM applied_definitions") == []

    await run("apply", old)
    assert (await run("apply", new, "--prune")).stdout.splitlines() == [
        "~ job shop.a",
        "    schedule.every: 1h -> 2h",
        "- job shop.b",
        "1 updated, 1 cancelled, 0 unchanged.",
    ]
    await start(old)
    assert await live(tw) == {"shop.a": "2h"}

    await run("apply", old)
    await start(new)
    assert await live(tw) == {"shop.a": "1h", "shop.b": "1h"}

    await run("apply", release())
    assert len(await live(tw)) == 2
    await run("apply", release(), "--prune")
    assert await live(tw) == {}


async def test_a_job_that_needed_no_change_counts_as_applied(tw, run, release):
    labels = {"tickwheel.set": "shop"}
    job = await tw.create(type="a", name="shop.a", labels=labels, schedule={"every": "1h"})
    code = release(a={"every": "1h"})
    assert (await run("apply", code)).stdout == "No changes: 1 unchanged.\n"
    assert (await tw.job(job))["nextRunAt"] == job["nextRunAt"]
    await tw.delete("/v1/jobs/shop.a")
    await start(code)
    assert await live(tw) == {}


async def test_another_sets_job_moves_only_with_take_over(tw, run, release):
    await tw.create(type="t", name="shop.a", labels={"tickwheel.set": "x"}, paused=True)
    code = release(a={"every": "1h"})
    assert "the task `a`: the job `shop.a` belongs" in (await run("apply", code, status=2)).stderr
    await run("apply", code, "--take-over")
    assert (await tw.get("/v1/jobs/shop.a"))["labels"] == {"tickwheel.set": "shop"}


async def test_mistakes_apply_nothing(tw, run, release):
    for arguments, cause in (
        ([release(a={"every": "1h"}, b={"cron": "x"})], "the task `b`: `cron`"),
        ([release(a={"every": "1h", "limit_name": "l"})], "tickwheel limits set"),
        ([release(None, a={}), "--prune"], "--prune needs `Worker(name="),
        (["absent:worker"], "no module `absent`"),
        (["absent:prod.yaml"], "cannot read absent:prod.yaml"),
    ):
        told = (await run("apply", *arguments, status=2)).stderr
        assert cause in told
        assert "Nothing was applied" in told
    assert await tw.all("/v1/jobs") == []


async def test_a_file_with_a_colon_in_its_name_is_a_file(tw, run, tmp_path):
    (tmp_path / "tasks:worker").write_text("jobs: {a: {type: t, schedule: {every: 1h}}}")
    await run("apply", "tasks:worker")
    assert await live(tw) == {"a": "1h"}


async def test_a_program_applies_a_worker_at_hand(tw, capsys):
    def apply(key):
        worker = Worker(name="shop", client=Client(tw.url, key))
        worker.task("a", every="1h")(lambda: None)
        return asyncio.to_thread(apply_worker, worker)

    with pytest.raises(Failure, match="read-only\nNothing was applied") as failure:
        await apply((await tw.tenant("acme", read_only=True)).key)
    assert failure.value.exit_code == Exit.DENIED
    await apply(tw.key)
    assert "1 created" in capsys.readouterr().out
