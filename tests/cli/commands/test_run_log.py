"""Progress and logs of real worker processes, as the command line shows them."""

import asyncio
import signal

import pytest

from tests.support.command_line import tickwheel
from tests.support.installation import eventually
from tests.support.notes import latest_run
from tests.support.processes import TICKWHEEL, Command

TASKS = """
import logging, time
from tickwheel import Worker

worker = Worker(keep_log=True)

def hang(ctx):
    ctx.progress(0.4, "shard 20\\x1b[2J")
    logging.info("about to hang")
    time.sleep(600)

worker.task("thread")(hang)

@worker.task
async def loop(ctx):
    hang(ctx)

worker.task("quiet")(lambda: None)
worker.task("brief")(lambda ctx: ctx.progress(0.4))
"""
COMMANDS = r"""
commands:
  steps: |
    printf 'one\033[2J\tx\r\303'
    until [ -e go ]; do sleep 0.05; done
    printf '\251 two\0'
  stubborn: trap 'echo stopped; exit' TERM; echo started; sleep 600 & wait
  long: seq 100000
"""


@pytest.fixture
def start(tw, tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    (tmp_path / "commands.yaml").write_text(COMMANDS)
    started = []

    def start(*arguments):
        env = tw.environment(worker_lease="3s", stuck_grace="1s", url=tw.url, api_key=tw.key)
        log = tmp_path / f"{len(started)}.log"
        started.append(Command([TICKWHEEL, *arguments], log, cwd=tmp_path, env=env))
        return started[-1]

    yield start
    for command in started:
        command.stop(signal.SIGKILL)


@pytest.fixture
def cli(tw):
    return lambda *arguments, **options: tickwheel(tw.url, tw.key, *arguments, **options)


@pytest.mark.parametrize("task", ["thread", "loop"])
async def test_they_show_while_a_task_hangs_and_survive_its_workers_death(tw, start, cli, task):
    worker = start("worker", "tasks")
    job = await tw.create(type=task, name="export")
    await latest_run(tw, job, "about to hang")

    listed, shown = (await cli("runs", "list")).stdout, (await cli("jobs", "show", "export")).stdout
    assert listed.split()[-4:] == ["export", "40%", "shard", r"20\x1b[2J"]
    assert "Progress" in shown
    assert shown.rstrip().endswith("root: about to hang")
    assert "\x1b" not in listed + shown
    assert f"about to hang job_id={job['jobId']} fire_id=" in worker.output
    assert "job_id=None" not in worker.output

    await asyncio.to_thread(worker.stop, signal.SIGKILL)
    (run,) = await eventually(lambda: tw.all("/v1/runs", errorCode="executor_lost"))
    assert run["progress"]["fraction"] == 0.4
    assert (await cli("runs", "log", "export", "--run", run["runId"])).stdout == run["log"]


async def test_they_survive_the_replacement_of_a_stuck_process(tw, start):
    start("worker", "tasks")
    job = await tw.finished(await tw.create(type="thread", timeout="1s", maxRetries=0))
    assert job["lastRun"]["errorCode"] == "timeout"
    assert "about to hang" in job["lastRun"]["log"]


async def test_a_commands_output_is_followed_from_before_its_start_to_its_end(tw, start, tmp_path):
    await tw.create(type="steps", name="n")
    following = start("runs", "log", "n", "--follow")
    await eventually(lambda: "Waiting" in following.output)
    start("worker", "--commands", "commands.yaml")
    await eventually(lambda: "one" in following.output)
    (tmp_path / "go").touch()

    assert await asyncio.to_thread(following.wait) == 0
    assert following.output.splitlines()[1:] == [
        "one\\x1b[2J\tx",
        "é two\ufffd",
        "Attempt 1 has ended: SUCCEEDED",
    ]


async def test_a_command_keeps_its_last_output_at_a_timeout_and_when_it_is_long(tw, start, cli):
    start("worker", "--commands", "commands.yaml")
    retried = {"maxRetries": 1, "backoff": {"initial": "10ms"}}
    await tw.finished(await tw.create(type="stubborn", name="slow", timeout="2s", **retried))
    await tw.finished(await tw.create(type="long", name="long"))

    assert (await cli("runs", "log", "slow", "--attempt", "1")).stdout == "started\nstopped\n"
    assert "no such run" in (await cli("runs", "log", "slow", "--attempt", "3", status=3)).stderr
    long = await cli("runs", "log", "long")
    assert (len(long.stdout), long.stdout[-7:]) == (16 * 1024, "100000\n")
    assert "572,511 bytes are left out" in long.stderr


async def test_a_run_without_a_log_says_how_to_get_one(tw, start, cli):
    job = await tw.create(type="quiet", name="n")
    assert "no run that has started" in (await cli("runs", "log", "n", status=3)).stderr
    start("worker", "tasks")
    await tw.finished(job)
    assert "keep_log=True" in (await cli("runs", "log", "n")).stderr


async def test_the_last_progress_of_a_finished_run_does_not_pose_as_its_result(tw, start, cli):
    start("worker", "tasks")
    await tw.finished(await tw.create(type="brief", name="n"))
    assert (await cli("runs", "list")).stdout.split()[-2:] == ["n", "-"]
