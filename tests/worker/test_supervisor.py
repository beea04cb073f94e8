"""Users' code cannot break `tickwheel worker`: tasks that are busy, stuck or signalled."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL
from tests.support.worker_site import SOON, Site
from tickwheel.actors.executor.ledger_client import PATIENCE
from tickwheel.actors.scheduler.ledger import Ledger
from tickwheel.domain.problems import Unavailable


@pytest.fixture
def site(tw, tmp_path):
    with Site(tw, tmp_path) as site:
        yield site


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


async def status_of(process):
    await eventually(lambda: process.poll() is not None)
    return process.returncode


IN_PROCESS = (sys.executable, "-c", "import tasks; tasks.worker.run()")


@pytest.mark.parametrize(
    ("task", "command"), [("gil", ()), ("loop", ()), ("loop", IN_PROCESS)], ids=str
)
async def test_a_busy_task_and_its_neighbour_run_once(site, task, command):
    site.start(*command)
    neighbour = await site.begun("neighbour", maxRetries=0)
    busy = await site.begun(task, payload=6, maxRetries=0)

    assert await site.codes(busy) == [None]
    (site.folder / "release").touch()
    assert await site.codes(neighbour) == [None]
    assert len(site.pids(task) + site.pids("neighbour")) == 2


async def test_a_task_that_blocks_the_loop_in_time_is_not_blamed_for_a_neighbours_timeout(site):
    site.start(drain_timeout="0s")
    await site.begun("neighbour", timeout="2s", maxRetries=0)
    assert await site.codes(await site.begun("loop", payload=5)) == [None]
    assert "replacing" not in site.log


@pytest.mark.parametrize("task", ["thread", "gil", "async_gil", "loop", "deaf", "program"])
async def test_a_stuck_task_is_logged_ended_and_only_then_retried(site, task):
    process = site.start()
    neighbour = await site.begun("neighbour", maxRetries=0)
    stuck = await site.begun(task, payload=600, timeout="1s")
    (first,) = site.pids(task)
    family = [first, *(child.pid for child in psutil.Process(first).children())]

    await eventually(lambda: len(site.pids(task)) == 2)

    assert all(map(is_gone, family))
    assert await site.codes(stuck) == ["timeout", None]
    assert await site.codes(neighbour) == ["interrupted", None]
    assert f"Task {task} of job {stuck['jobId']} has not stopped" in site.log
    assert f" in {task}\n" in site.log
    assert process.poll() is None


async def test_neighbours_and_hooks_may_finish_before_the_process_is_replaced(site):
    site.start(drain_timeout="120s", tidying=2)
    neighbour = await site.begun("neighbour")
    stuck = await site.begun("thread", payload=600, timeout="1s", maxRetries=0)
    await eventually(lambda: "replacing process" in site.log)
    (site.folder / "release").touch()

    assert (await site.codes(neighbour), await site.codes(stuck)) == ([None], ["timeout"])
    assert site.pids("tidied") == site.pids("thread")


@pytest.mark.parametrize("mishap", ["1 / 0", "os._exit(3)"])
async def test_a_stuck_task_is_recorded_however_its_process_ends(site, mishap):
    site.start(mishap=mishap)
    stuck = await site.begun("program", payload=600, timeout="1s")
    await eventually(lambda: psutil.Process(site.pids("program")[0]).children())
    (program,) = psutil.Process(site.pids("program")[0]).children()

    assert await site.codes(stuck) == ["timeout", None]
    assert is_gone(program.pid)


async def test_a_stuck_task_is_ended_beside_one_that_keeps_blocking_the_loop(site):
    site.start(stuck_grace="2s")
    await site.begun("hiccups")
    stuck = await site.begun("thread", payload=600, timeout="1s", maxRetries=0)
    assert await site.codes(stuck) == ["timeout"]


async def test_a_task_that_holds_the_gil_after_losing_its_lease_is_ended(tw, site):
    site.start()
    job = await site.begun("gil", payload=600)
    (child,) = site.pids("gil")
    os.kill(child, signal.SIGSTOP)
    await eventually(lambda: tw.all("/v1/runs", errorCode="executor_lost"))
    os.kill(child, signal.SIGCONT)

    assert await site.codes(job) == ["executor_lost", None]
    assert is_gone(child)
    assert " in gil\n" in site.log


async def test_a_task_that_ends_its_process_with_status_0_counts_as_a_loss(tw, site):
    site.start()
    job = await site.begun("quits")
    await eventually(lambda: tw.sql("SELECT FROM fires WHERE state != 'leased'"))
    assert [run["errorCode"] for run in await tw.runs(job)] == ["executor_lost"]


async def test_a_task_that_cancels_itself_has_failed(tw, site):
    site.start()
    job = await tw.create(type="cancels_itself", maxRetries=1, **SOON)
    assert await site.codes(job) == ["CancelledError"] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it does need one")
async def test_a_worker_needs_no_folder_that_it_can_write_to(site):
    main = "import tempfile; tempfile.tempdir = '/nowhere'; import tickwheel.cli.__main__"
    site.start(sys.executable, "-c", main, "worker", "tasks")
    assert await site.codes(await site.begun("thread", payload=0)) == [None]


@pytest.mark.parametrize("task", ["thread", "gil"])
async def test_an_aborted_task_that_will_not_stop_is_ended(tw, site, task):
    site.start()
    job = await site.begun(task, payload=600)
    await tw.delete(f"/v1/jobs/{job['jobId']}", abort="true")

    await eventually(lambda: tw.all("/v1/runs", errorCode="aborted"))
    assert is_gone(site.pids(task)[0])


@pytest.mark.parametrize("command", [(), IN_PROCESS], ids=["switched off", "in process"])
async def test_a_stuck_task_that_cannot_be_ended_shows_as_overdue(tw, site, command):
    site.start(*command, stuck_grace="1s" if command else "off")
    job = await site.begun("thread", payload=600, timeout="1s")
    assert not job["overdue"]

    await tw.until(job, status="RUNNING", overdue=True)
    assert [run["overdue"] for run in await tw.runs(job)] == [True]
    environment = os.environ | {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": tw.key}
    status = await asyncio.to_thread(
        subprocess.run, [TICKWHEEL, "status"], env=environment, capture_output=True, text=True
    )
    assert (status.returncode, "will not stop" in status.stdout) == (7, True)
    await eventually(lambda: "in thread\n" in site.log)
    assert "replacing" not in site.log


async def test_sigterm_ends_a_worker_that_holds_the_gil_and_costs_the_fire_nothing(tw, site):
    process = site.start()
    job = await site.begun("gil", payload=600, maxRetries=0)
    await tw.sql("UPDATE fires SET losses = 4, attempts = 5")
    process.terminate()

    assert await status_of(process) == 0
    assert [run["errorCode"] for run in await tw.runs(job)] == ["interrupted"]
    assert await tw.sql("SELECT state::text, losses FROM fires") == [("pending", 4)]


async def test_a_stopping_worker_asks_again_if_a_node_is_silent_to_its_last_report(
    tw, site, monkeypatch
):
    handle, silences = Ledger._handle, ["finish"]

    async def be_silent_once(self, operation, body):
        if operation in silences:
            silences.clear()
            await asyncio.sleep(PATIENCE + 0.5)
            raise Unavailable("frozen")
        return await handle(self, operation, body)

    monkeypatch.setattr(Ledger, "_handle", be_silent_once)
    process = site.start()
    job = await site.begun("gil", payload=600)
    process.terminate()

    assert await status_of(process) == 0
    assert not silences
    assert [run["errorCode"] for run in await tw.runs(job)] == ["interrupted"]


@pytest.mark.parametrize("how", ["killed", "frozen"])
async def test_nobody_vouches_for_a_worker_that_is_dead_or_frozen(tw, site, how):
    process = site.start()
    await site.begun("gil", payload=600)
    (child,) = site.pids("gil")
    process.kill() if how == "killed" else os.kill(child, signal.SIGSTOP)

    await eventually(lambda: tw.all("/v1/runs", errorCode="executor_lost"))
    assert is_gone(child) == (how == "killed")


@pytest.mark.parametrize(
    ("task", "command"),
    [
        ("program", None),
        ("wrapped", None),
        ("program", "sleep 600"),
        ("program", "trap 'exit 3' TERM; sleep 600 & wait"),
    ],
)
async def test_sigterm_to_every_process_costs_a_running_program_no_retry(tw, site, task, command):
    (site.folder / "jobs.yaml").write_text(f'commands:\n  program: "{command}"\n')
    arguments = ["--commands", "jobs.yaml"] if command else ["tasks"]
    process = site.start(TICKWHEEL, "worker", *arguments, drain_timeout="60s")
    job = await tw.create(type=task, payload=600, maxRetries=0)
    worker = psutil.Process(process.pid)
    await eventually(lambda: any(p.name() == "sleep" for p in worker.children(recursive=True)))

    for each in [worker, *worker.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.terminate()

    assert await status_of(process) == 0
    assert [run["errorCode"] for run in await tw.runs(job)] == ["interrupted"]
    assert (await tw.job(job))["status"] in ("SCHEDULED", "CLAIMED")
