"""What can be known about Windows without one."""

import asyncio
import json
import subprocess
import sys

import pytest

from tests.support.processes import CHECKOUT, Command, clean_environment
from tickwheel.cli.connection import Exit

PYTHON = [sys.executable, "-P", CHECKOUT / "tests/support/as_on_windows.py"]

TASKS = """
from tickwheel import *

worker = Worker()

@worker.task("double")
def double(payload):
    return 2 * payload
"""

PROGRAM = """
import asyncio

from tasks import double
from tickwheel import *
from tickwheel.testing import run_task

async def look(job):
    async with AsyncClient() as client:
        return await client.get(job.job_id)

run_task(double, 1)
with Client() as client:
    job = client.create(type="double", payload=21)
print(asyncio.run(look(job)).job_id)
"""


@pytest.fixture
def env(tmp_path):
    return clean_environment(tmp_path)


@pytest.fixture
def run(tmp_path, env):
    async def run(*arguments, status=0):
        done = await asyncio.to_thread(
            subprocess.run,
            [*PYTHON, *arguments],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


@pytest.fixture
def connected(tw, env):
    env.update(
        TICKWHEEL_URL=tw.url,
        TICKWHEEL_API_KEY=tw.key,
        TICKWHEEL_DATABASE_URL=tw.postgres_url,
        TICKWHEEL_NATS_URL=tw.nats_url,
        TICKWHEEL_NAMESPACE=tw.namespace,
    )
    return tw


def test_the_install_needs_no_compiler_on_windows():
    """nkeys has no wheel, and is plain Python."""
    platform = ["--python-platform", "windows", "--only-binary", ":all:", "--no-binary", "nkeys"]
    project = ["pyproject.toml", "--all-extras", "--constraints", "constraints.txt"]
    subprocess.run(["uv", "pip", "compile", "-q", *project, *platform], cwd=CHECKOUT, check=True)


async def test_the_clients_and_a_worker_run_a_job(connected, run, env, tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    (tmp_path / "program.py").write_text(PROGRAM)
    arguments = [*PYTHON, "tickwheel.cli", "worker", "tasks:worker"]
    worker = Command(arguments, tmp_path / "log", cwd=tmp_path, env=env)
    try:
        job = {"jobId": (await run("program")).strip()}
        await connected.until(job, status="SUCCEEDED")
    finally:
        assert await asyncio.to_thread(worker.stop) == 0, worker.output
    assert [attempt["result"] for attempt in await connected.runs(job)] == [42]


async def test_the_daily_commands_work(connected, run, tmp_path):
    (tmp_path / "crontab").write_text("0 3 * * * backup\n")
    schedules = await run("tickwheel.cli", "import-crontab", "crontab", "--timezone", "UTC")
    (tmp_path / "schedules.yaml").write_text(schedules)
    await run("tickwheel.cli", "apply", "schedules.yaml")
    (job,) = await connected.all("/v1/jobs")
    assert job["name"] in await run("tickwheel.cli", "jobs", "list")
    assert job["name"] in await run("tickwheel.cli", "export")
    assert json.loads(await run("tickwheel.cli", "status", "--json"))
    for arguments in (["runs", "list"], ["next", "0 3 * * *"], ["tenants", "list"]):
        await run("tickwheel.cli", *arguments)


async def test_help_loads_every_command(run):
    assert "serve" in await run("tickwheel.cli", "--help")


async def test_a_client_without_an_address_asks_for_one(run):
    assert "TICKWHEEL_URL" in await run("tickwheel.cli", "jobs", "list", status=Exit.UNAVAILABLE)


@pytest.mark.parametrize("command", ["dev", "serve", "worker --commands schedules.yaml"])
async def test_what_needs_unix_says_so(run, tmp_path, command):
    (tmp_path / "schedules.yaml").touch()
    (line,) = (await run("tickwheel.cli", *command.split(), status=1)).splitlines()
    assert "does not run on Windows" in line
