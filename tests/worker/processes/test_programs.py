"""Tasks with `process=True`, under each way of running a worker as a program."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.support.collector import collector
from tests.support.installation import eventually
from tests.support.process_tasks import lives
from tests.support.processes import CHECKOUT, TICKWHEEL
from tests.support.worker_site import Site

FILES = {
    "base.py": """
from tickwheel import Worker
worker, state = Worker(), {}
worker.on_startup(lambda: state.update(in_child=worker.in_child))
""",
    "more.py": """
import os
from base import state, worker
from tests.support.process_tasks import execute

assert os.environ.pop("SET_UP") == str(os.getpid())
worker.task("renamed", process=True)(execute)

def hidden(function):
    def wrapper():
        return function()
    worker.task(function.__name__, process=True)(wrapper)

@hidden
def wrapped():
    return state
""",
    "app.py": """
import os
os.environ["SET_UP"] = str(os.getpid())
import more
from base import worker

@worker.task
def forks():
    if os.fork() == 0:
        more.execute.__globals__["time"].sleep(100)
        os._exit(0)

@worker.task(process=True)
def own():
    return "own"

if __name__ == "__main__":
    worker.run()
""",
    "loaded.py": """
from tickwheel import Worker
worker = Worker()
worker._loader = "loaded:load"

def load():
    worker.task("closure", process=True)(lambda: worker.in_child)
    return worker
""",
    "slow.py": """
import os, pathlib, time
from app import worker
if os.path.exists("first"):
    pathlib.Path("second").touch()
    time.sleep(100)
pathlib.Path("first").touch()
""",
    "shop/__init__.py": "",
    "shop/sums.py": "def double(number): return 2 * number",
    "shop/main.py": """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from tickwheel import Worker
from .sums import double

worker = Worker()

def quadruple(number):
    return double(double(number))

@worker.task(process=True)
def spawns():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(quadruple, 2).result()

if __name__ == "__main__":
    worker.run()
""",
    "observed.py": """
import json, logging, sentry_sdk
from opentelemetry import trace
from sentry_sdk.integrations.logging import LoggingIntegration
from tickwheel import Worker

class ToFile(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            with open("events", "a") as file:
                print(json.dumps(event, default=str), file=file)

worker = Worker()

@worker.on_startup
def start_sentry():
    sentry_sdk.init(
        dsn="http://key@127.0.0.1/1",
        transport=ToFile,
        spotlight=False,
        auto_enabling_integrations=False,
        integrations=[LoggingIntegration(event_level=logging.ERROR)],
    )

@worker.task(process=True)
def crashes():
    logging.getLogger("shop").addHandler(logging.FileHandler("own.log"))
    with trace.get_tracer("shop").start_as_current_span("charge"):
        logging.getLogger("shop").info("charging")
    raise ValueError("boom")
""",
}
COMMAND = (TICKWHEEL, "worker", "app:worker")
SCRIPT = (sys.executable, "app.py")


@pytest.fixture
def site(tw, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    (tmp_path / "path").mkdir()
    (tmp_path / "path/tests").symlink_to(CHECKOUT / "tests")
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with Site(tw, tmp_path) as site:
        yield site


async def result_of(site, task):
    (run,) = await site.tw.runs(
        await site.tw.finished(await site.tw.create(type=task, maxRetries=0))
    )
    assert run["status"] == "SUCCEEDED", run["error"]
    return run["result"]


@pytest.mark.parametrize(
    ("command", "number"),
    [
        ((*COMMAND, "--processes=2", "--tasks=renamed,wrapped,own"), signal.SIGINT),
        (SCRIPT, signal.SIGTERM),
    ],
    ids=["command", "script"],
)
async def test_tasks_are_found_and_drain_after_a_signal(site, command, number):
    process = site.start(*command)
    assert await result_of(site, "wrapped") == {"in_child": True}
    assert await result_of(site, "own") == "own"
    job = await site.tw.create(type="renamed", payload="neighbour()")
    (child,) = await eventually(lambda: site.pids("neighbour"))

    os.killpg(process.pid, number)
    os.kill(child, number)  # as systemd does
    await eventually(lambda: "Stopping" in site.log)
    (site.folder / "release").touch()

    assert await site.codes(job) == [None]
    await eventually(lambda: process.poll() is not None)
    assert (process.returncode, lives(child)) == (0, False)
    assert "Traceback" not in site.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_stop_that_ends_a_process_in_its_imports_is_no_failure(site, number):
    process = site.start(TICKWHEEL, "worker", "slow:worker", "--processes=2")
    await eventually((site.folder / "second").exists)
    children = psutil.Process(process.pid).children()

    # The supervisor is kept from ending that process itself.
    process.send_signal(signal.SIGSTOP)
    os.killpg(process.pid, number)
    await eventually(lambda: not any(lives(child.pid) for child in children))
    process.send_signal(signal.SIGCONT)

    await eventually(lambda: process.poll() is not None)
    assert process.returncode == 0, site.log


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a child needs the GIL to notice")
@pytest.mark.parametrize("command", [COMMAND, SCRIPT], ids=["command", "script"])
async def test_a_killed_worker_leaves_no_orphan(site, command):
    process = site.start(*command)
    await site.tw.create(type="renamed", payload="start_program(); hold_gil()")
    family = await eventually(lambda: site.pids("holding")) + site.pids("program")
    assert psutil.Process(family[1]).ppid() == family[0]
    await result_of(site, "forks")  # the fork lives on, with a copy of each descriptor

    process.kill()

    await eventually(lambda: not any(map(lives, family)))


async def test_a_loader_gives_the_child_its_worker(site):
    site.start(sys.executable, "-c", "import loaded; loaded.load().run()")
    assert await result_of(site, "closure") is True


async def test_a_task_of_a_module_that_is_run_with_m_can_spawn_processes(site):
    site.start(sys.executable, "-m", "shop.main")
    assert await result_of(site, "spawns") == 8


async def test_spans_errors_and_records_arrive_once(tw, site, monkeypatch):
    with collector() as traces:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", traces.url)
        process = site.start(TICKWHEEL, "worker", "observed")
        job = await tw.finished(await tw.create(type="crashes", maxRetries=0))
        process.terminate()
        await eventually(lambda: process.poll() is not None)

    spans = {span.name: span for span in traces.spans}
    assert len(traces.spans) == 3
    assert spans["charge"].parent_id == spans["run crashes"].span_id
    assert spans["charge"].trace_id == spans["fire crashes"].trace_id
    (event,) = map(json.loads, (site.folder / "events").read_text().splitlines())
    (exception,) = event["exception"]["values"]
    (frame,) = exception["stacktrace"]["frames"]
    assert (exception["type"], exception["value"]) == ("ValueError", "boom")
    assert (frame["function"], frame["context_line"]) == ("crashes", '    raise ValueError("boom")')
    assert event["extra"]["job_id"] == job["jobId"]
    assert site.log.count("ValueError: boom") == site.log.count("charging") == 1
    assert (site.folder / "own.log").read_text() == "charging\n"
