"""Tasks with `process=True`, on a worker within this process."""

import asyncio
import logging
import os
import sys
import traceback
from itertools import pairwise

import pytest

from tests.support import process_tasks as tasks
from tests.support.installation import eventually
from tests.support.process_tasks import lives, noted
from tests.support.worker_site import SOON
from tickwheel import Worker
from tickwheel.worker.processes import pool, runner
from tickwheel.worker.processes.family import Family


@pytest.fixture
def worker(tw, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tasks, "kept", [])
    caplog.set_level(logging.INFO)
    worker = Worker(tw.nats_url, namespace=tw.namespace, lease="3s", keep_log=True)
    for name in ("describe", "adescribe", "steer", "decline", "execute", "wait", "neighbour"):
        worker.task(process=True)(getattr(tasks, name))
    worker.task("limited", process=True, max_memory="150 mb")(tasks.execute)
    worker.task("tiny", process=True, max_memory=2_000_000)(tasks.execute)
    worker.on_startup(tasks.open_pool)
    worker.on_shutdown(tasks.close_pool)
    return worker


async def runs_of(tw, task, payload=None, **job):
    created = await tw.create(type=task, payload=payload, **{"maxRetries": 0} | SOON | job)
    return await tw.runs(await tw.finished(created))


def endings(caplog):
    return [record for record in caplog.records if record.name == "tickwheel.worker.runner"]


async def test_a_task_has_what_any_other_has(tw, worker, caplog):
    worker.around_run(tasks.plain_hook)
    worker.around_run(tasks.async_hook)
    async with worker:
        assert noted("opened") == [os.getpid()]
        runs = [(await runs_of(tw, name, {"number": 7}))[0] for name in ("describe", "adescribe")]
        steered = await runs_of(tw, "steer", maxRetries=5)
        misfit = await runs_of(tw, "describe", "seven")
        caplog.clear()
        (declined,) = await runs_of(tw, "decline")

    _, child = noted("opened")
    assert noted("closed") == [child, os.getpid()]
    assert not lives(child)
    for run in runs:
        seen = run["result"]
        assert (seen["pid"], seen["kept"], seen["late"]) == (child, ["pool"], True)
        assert (seen["job_id"], seen["fire_id"]) == (run["jobId"], run["fireId"])
        assert (seen["attempt"], seen["is_last_attempt"], seen["cancelled"]) == (1, True, False)
        assert run["progress"] == {"fraction": 1, "message": "step 1000"}
        lines = [
            line.partition(" shop: ")[2].split(" lock=")[0] for line in run["log"].splitlines()
        ]
        assert lines == ["async hook", "plain hook", "order Order(number=7)"]
    assert [run["errorCode"] for run in steered] == ["busy", "snoozed", "SystemExit", "mine"]
    assert misfit[0]["errorCode"] == "invalid_payload"

    (record,) = endings(caplog)
    assert (record.levelname, record.process) == ("ERROR", child)
    assert {(r.job_id, r.fire_id) for r in caplog.records if r.process == child} == {
        (declined["jobId"], declined["fireId"])
    }
    kind, error, frames = record.exc_info
    assert (kind, str(error), repr(error.__cause__)) == (
        tasks.Declined,
        "card 7",
        "KeyError('card')",
    )
    assert [f.line for f in traceback.extract_tb(frames)] == ["raise Declined(card=7) from error"]
    assert declined["error"].endswith("Declined: card 7")


FILL = "import time; kept = b'x' * 150_000_000; print(flush=True); time.sleep(100)"
HOG = f"import sys; subprocess.run([sys.executable, '-c', {FILL!r}])"
MISHAPS = [
    ("start_program(start_new_session=True); hold_gil()", "timeout", " in hold_gil"),
    ("ctypes.string_at(0)", "process_died", "(Segmentation fault)"),
    ("os._exit(0)", "process_died", "exited with status 0"),
    ("be_killed()", "process_died", "when memory runs out"),
    ("kept.append(fill(150)); hold_gil()", "out_of_memory", "`max_memory` is 150 MB"),
    (HOG, "out_of_memory", "`max_memory` is 150 MB"),
]


async def test_a_mishap_ends_only_its_own_run_and_programs(tw, worker, tmp_path, caplog):
    async with worker:
        neighbour = await tw.create(type="neighbour", maxRetries=0)
        await eventually(lambda: noted("neighbour"))
        await runs_of(tw, "execute", "")  # so that the timeout finds a child that has started
        for code, expected, words in MISHAPS:
            (tmp_path / "notes").unlink()
            caplog.clear()
            timeout = "2s" if expected == "timeout" else "60s"
            first, *_, retry = await runs_of(
                tw, "limited", f"start_program(); {code}", maxRetries=9, timeout=timeout
            )
            assert (first["errorCode"], retry["result"]) == (expected, [])
            assert first["log"].endswith("last words\n")
            assert first["progress"]["fraction"] == 0.5
            (record,) = [each for each in endings(caplog) if each.attempt == 1]
            assert record.levelname == "ERROR"
            assert words in record.getMessage()
            assert "has not stopped" not in caplog.text
        (tmp_path / "release").touch()
        assert (await tw.finished(neighbour))["status"] == "SUCCEEDED"


POLITE = "while not ctx.cancelled: time.sleep(0.01)\nnote('heeded')"


async def test_a_run_that_is_no_longer_wanted_is_told_and_killed(tw, worker, caplog):
    worker._given["drain_timeout"] = "0s"
    jobs = {}
    async with worker:
        for code in ("aborted", "executor_lost", "interrupted"):
            payload = f"start_program()\n{POLITE}\nhold_gil()"
            jobs[code] = await tw.create(type="execute", payload=payload)
        await eventually(lambda: len(noted("program")) == 3)
        await tw.delete(f"/v1/jobs/{jobs['aborted']['jobId']}?abort=true")
        await eventually(lambda: expire_lease(tw, jobs["executor_lost"]))
        await eventually(lambda: len(noted("holding")) == 2 <= len(endings(caplog)))
        assert sum(map(lives, noted("began") + noted("program"))) == 2

    for code, job in jobs.items():
        assert (await tw.runs(job))[0]["errorCode"] == code
    assert sorted(noted("heeded")) == sorted(noted("began"))
    assert not any(map(lives, noted("began") + noted("program")))
    assert [each.levelname for each in endings(caplog) if each.attempt == 1] == ["WARNING"] * 3


async def expire_lease(tw, job):
    await tw.sql(
        "UPDATE fires SET lease_until = now() - interval '1h'"
        f" WHERE state = 'leased' AND job_id = '{job['jobId']}'"
    )
    return await tw.all("/v1/runs", errorCode="executor_lost")


async def test_an_async_task_is_cancelled_where_it_waits(tw, worker, caplog, monkeypatch):
    monkeypatch.setattr(runner, "NOTICE", 30)  # a busy machine may need more than half a second
    async with worker:
        await runs_of(tw, "execute", "")
        (run,) = await runs_of(tw, "wait", timeout="1s")
    (record,) = endings(caplog)
    assert (run["errorCode"], record.exc_info[0]) == ("timeout", asyncio.CancelledError)
    assert traceback.extract_tb(record.exc_info[2])[0].name == "wait"


async def test_a_leak_fails_no_later_run(tw, worker):
    async with worker:
        (leaky,) = await runs_of(tw, "execute", "kept.append(fill(80))")
        hungry = "kept.append(fill(80)); time.sleep(0.3)"
        runs = [(await runs_of(tw, "limited", hungry))[0] for _ in range(2)]
        left = f"import sys; subprocess.Popen([sys.executable, '-c', {FILL!r}], stdout=-1)"
        await runs_of(tw, "execute", f"{left}.stdout.readline()")
        runs += await runs_of(tw, "limited", "time.sleep(1.3)")
        (tiny,) = await runs_of(tw, "tiny", "")
    assert [run["status"] for run in runs] == ["SUCCEEDED"] * 3
    assert {run["result"] for run in (leaky, *runs)} < set(noted("closed"))
    assert tiny["errorCode"] == "out_of_memory"
    assert "before the task began" in tiny["error"]


FORKS = """
shared = bytearray(b"x") * 40_000_000
for _ in range(3):
    if not os.fork():
        while not Path("release").exists():
            time.sleep(0.02)
        shared[::4000] = bytes(len(shared) // 4000)
        time.sleep(100)
time.sleep(100)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere shared pages count for each fork")
async def test_what_forks_share_counts_once_and_is_seldom_looked_up(
    tw, worker, tmp_path, monkeypatch
):
    looks, memory, census = [], Family.memory, Family.note_programs

    def measure(family, exact=False):
        looks.extend(["exact"] * exact)
        return memory(family, exact=exact)

    monkeypatch.setattr(Family, "memory", measure)
    monkeypatch.setattr(Family, "note_programs", lambda f: looks.append("census") or census(f))
    monkeypatch.setattr(runner, "CENSUS", 0.2)
    async with worker:
        job = await tw.create(type="limited", payload=FORKS, maxRetries=0)
        await eventually(lambda: looks.count("exact") >= 3)
        assert ("exact", "exact") not in pairwise(looks)
        (tmp_path / "release").touch()
        (run,) = await tw.runs(await tw.finished(job))
    assert run["errorCode"] == "out_of_memory"


async def test_children_are_bounded_reused_and_ended_when_idle(tw, worker, monkeypatch):
    worker.concurrency = 2
    async with worker:
        jobs = [await tw.create(type="execute", payload="time.sleep(0.05)") for _ in range(12)]
        for job in jobs:
            await tw.finished(job)
        assert len(set(noted("began"))) <= 2
        monkeypatch.setattr(pool, "LONGEST_IDLE", 0.1)
        (run,) = await runs_of(tw, "execute", "")
        await eventually(lambda: not lives(run["result"]))
        assert run["result"] in noted("closed")


async def test_a_child_that_cannot_start_fails_the_runs_that_wait(
    tw, worker, tmp_path, monkeypatch
):
    monkeypatch.setattr(pool, "FIRST_PAUSE", 0.01)
    worker.concurrency = 1
    async with worker:
        for mishap, words, seconds in [
            ("1 / 0", "ZeroDivisionError", 60),
            ("os._exit(7)", "status 7", 60),
            ("hold_gil()", "took over 2 s", 2),
        ]:
            (tmp_path / "mishap").write_text(mishap)
            with monkeypatch.context() as patch:
                patch.setattr(pool, "LONGEST_START", seconds)
                (failed,) = await runs_of(tw, "execute", "")
            assert failed["errorCode"] == "process_not_started"
            assert words in failed["error"]
        (tmp_path / "mishap").unlink()
        (run,) = await runs_of(tw, "execute", "")
        assert not any(map(lives, noted("holding")))
    assert run["status"] == "SUCCEEDED"


async def test_a_start_outlives_the_run_that_asked_for_it(tw, worker, tmp_path):
    worker.concurrency = 4
    async with worker:
        (tmp_path / "mishap").write_text("neighbour()")
        for _ in range(3):
            assert (await runs_of(tw, "execute", "", timeout="100ms"))[0]["errorCode"] == "timeout"
        (tmp_path / "release").touch()
        (run,) = await runs_of(tw, "execute", "")
    assert noted("neighbour") == [run["result"]]
