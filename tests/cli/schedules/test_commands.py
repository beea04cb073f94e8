"""`tickwheel worker --commands`, as a real process."""

import asyncio
import json
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL, Command

COMMANDS = r"""
commands:
  echo: cat
  env: env
  deaf: "true"
  count: seq 100000; printf '\0\377end' >&2
  fail: echo out; echo oops >&2; exit 3
  crash: kill -9 $$
  flood: head -c 500000000 /dev/zero; touch flooded; yes
  family: |
    sleep 600 & a=$!
    (trap '' TERM; exec sleep 600 >/dev/null 2>&1) & b=$!
    trap 'touch tidied' TERM
    echo $$ $a $b > pids.new; mv pids.new pids
    wait
"""


@pytest.fixture
async def start(tw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workers = []

    def start(*options, commands=COMMANDS, **variables):
        if commands:
            Path("schedules.yaml").write_text(commands)
        arguments = [TICKWHEEL, "worker", "--commands", "schedules.yaml", *options]
        workers.append(Command(arguments, tmp_path / "log", env=tw.environment() | variables))
        return workers[-1]

    yield start
    for worker in workers:
        await asyncio.to_thread(worker.stop)


async def last_run(tw, task, **fields):
    return (await tw.finished(await tw.create(type=task, maxRetries=0, **fields)))["lastRun"]


async def family():
    await eventually(Path("pids").exists)
    pids = await asyncio.to_thread(Path("pids").read_text)
    return [psutil.Process(int(pid)) for pid in pids.split()]


def all_dead(processes):
    def dead(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(dead, processes))


async def test_input_output_and_exit_status(tw, start, tmp_path):
    start("--processes", "2", TICKWHEEL_API_KEY="tw_x", OTEL_EXPORTER_OTLP_HEADERS="a=b", MINE="1")
    payload = {"text": "$(touch touched); `touch touched`", "id": 2**63 + 1}
    assert json.loads((await last_run(tw, "echo", payload=payload))["result"]) == payload
    assert not (tmp_path / "touched").exists()
    assert (await last_run(tw, "echo"))["result"] is None
    large = "x" * 250_000
    assert (await last_run(tw, "echo", payload=large))["result"].endswith('xxx"')
    assert (await last_run(tw, "deaf", payload=large))["status"] == "SUCCEEDED"

    count = await last_run(tw, "count")
    assert count["result"].endswith("99999\n100000\n\0\ufffdend")
    assert count["resultTruncated"]
    assert not (await last_run(tw, "echo", payload=payload))["resultTruncated"]
    failed = await last_run(tw, "fail")
    assert (failed["errorCode"], failed["error"]) == ("exit_3", "exited with status 3\nout\noops")
    assert (await last_run(tw, "crash"))["errorCode"] == "signal_9"

    run = await last_run(tw, "env")
    seen = dict(line.partition("=")[::2] for line in run["result"].splitlines())
    ours = {name for name in seen if name.startswith(("TICKWHEEL_", "OTEL_EXPORTER"))}
    facts = ("JOB_ID", "FIRE_ID", "SCHEDULED_FOR", "ATTEMPT", "FENCE")
    assert ours == {f"TICKWHEEL_{fact}" for fact in facts}
    assert (seen["TICKWHEEL_FIRE_ID"], seen["MINE"]) == (run["fireId"], "1")
    await tw.until(await tw.create(type="ls"), waitingFor="worker")


async def test_a_timeout_ends_the_whole_group(tw, start):
    start()
    job = await tw.create(type="family", timeout="3s", maxRetries=0)
    processes = await family()
    assert (await tw.finished(job))["lastRun"]["status"] == "TIMED_OUT"
    await eventually(lambda: all_dead(processes))
    await eventually(Path("tidied").exists)


async def test_an_abort_ends_the_group_and_endless_output_takes_no_memory(tw, start):
    supervisor = psutil.Process(start().process.pid)
    jobs = [await tw.create(type=task) for task in ("family", "flood")]
    processes = await family()
    (worker,) = supervisor.children()
    await eventually(Path("flooded").exists, timeout=90)
    assert worker.memory_info().rss < 250_000_000
    for job in jobs:
        await tw.delete(f"/v1/jobs/{job['jobId']}", abort="true")
    await eventually(lambda: all_dead(processes) and not worker.children())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_no_command_outlives_its_worker(tw, start, number):
    worker = start()
    await tw.create(type="family")
    processes = await family()
    await asyncio.to_thread(worker.stop, number)
    await eventually(lambda: all_dead(processes))


async def test_a_crontab_moves_over_in_three_commands(tw, run, start, tmp_path):
    (tmp_path / "web1").write_bytes(
        b'\xef\xbb\xbfSHELL=/bin/bash\r\nMAILTO=""\r\nWHO="the shop"\r\n\r\n# Nightly\r\n'
        b'30 2 * * *\techo "$WHO" {1..2} $(date +\\%Y | wc -c) > report; cat >> report%bye\r\n'
        b"@reboot /opt/start\r\n*/5 * * * * false"
    )
    imported = await run("import-crontab", "web1", "--timezone", "Europe/Berlin")
    (tmp_path / "schedules.yaml").write_text(imported.stdout)
    applied = await run("apply", "schedules.yaml")
    start(commands=None, HOME=str(tmp_path))

    assert applied.output.endswith("2 created, 0 unchanged.\n")
    assert "Warning" not in applied.output
    nightly, failing = await tw.all("/v1/jobs", namePrefix="web1.")
    assert nightly["schedule"] == {"cron": "30 2 * * *", "timezone": "Europe/Berlin"}
    for job, status in ((nightly, "SUCCEEDED"), (failing, "FAILED")):
        await tw.post(f"/v1/jobs/{job['name']}/trigger")
        await eventually(
            lambda job=job, status=status: tw.all("/v1/runs", type=job["type"], status=status)
        )
    assert (tmp_path / "report").read_text() == "the shop 1 2 5\nbye\n"
    assert await eventually(lambda: tw.all("/v1/dead-letters"))


async def test_a_bad_file_starts_no_worker(run, tmp_path):
    (tmp_path / "bad.yaml").write_text("commands:\n  a b: ls\n")
    assert "bad.yaml:2:" in (await run("worker", "--commands", "bad.yaml", status=1)).stderr
    await run("worker", "tasks:worker", "--commands", "bad.yaml", status=2)
    await run("worker", status=2)
