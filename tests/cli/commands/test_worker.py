"""`tickwheel worker`, as real processes."""

import os
import signal

import pytest

from tests.support.collector import collector
from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL
from tests.support.worker_site import Folder

TASKS = """
import asyncio, os, pathlib, sys, time
from config import GREETING
from tickwheel import Worker

worker = Worker()

@worker.on_startup
def started():
    pathlib.Path(f"{os.getpid()}.up").touch()

@worker.on_shutdown
def stopped():
    pathlib.Path(f"{os.getpid()}.down").touch()

@worker.task
def greet():
    return GREETING

@worker.task
def hold(ctx):
    pathlib.Path(f"{os.getpid()}.holding").touch()
    while ctx.attempt == 1 and not os.path.exists("release"):
        time.sleep(0.02)

@worker.task
async def block():
    pathlib.Path(f"{os.getpid()}.holding").touch()
    # Of two signals at once, one may reach another thread and so interrupt no sleep.
    for _ in range(2400):
        time.sleep(0.05)

@worker.task
async def exit_within():
    async def leave():
        sys.exit(3)
    await asyncio.gather(leave())

@worker.task
def own_span():
    from opentelemetry import trace
    trace.get_tracer("shop").start_span("query").end()
"""


class Project(Folder):
    """A user's folder, with a `config` package of its own."""

    def __init__(self, folder):
        super().__init__(folder, TASKS)
        (folder / "config").mkdir()
        (folder / "config" / "__init__.py").write_text("GREETING = 'hello'")

    def start(self, environment, *arguments):
        return self.launch([TICKWHEEL, "worker", *(arguments or ["tasks:worker"])], environment)

    def pids(self, mark):
        return {int(path.stem) for path in self.folder.glob(f"*.{mark}")}

    async def hold(self, tw, task="hold"):
        job = await tw.create(type=task, backoff={"initial": "10ms"})
        await eventually(lambda: self.pids("holding"))
        return job

    async def release_once_draining(self, count=1):
        await eventually(lambda: self.log.count("Stopping") == count)
        (self.folder / "release").touch()


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as project:
        yield project


async def exit_status(process):
    await eventually(lambda: process.poll() is not None)
    return process.returncode


@pytest.mark.parametrize("target", ["tasks:worker", "./tasks.py", "{folder}/tasks.py:worker"])
async def test_it_runs_the_tasks_of_a_module_in_the_current_folder(tw, project, target):
    project.start(tw.environment(), target.format(folder=project.folder), "--concurrency", "3")
    job = await tw.finished(await tw.create(type="greet"))
    assert job["lastRun"]["result"] == "hello"
    assert "concurrency=3" in project.log


async def test_it_offers_only_the_tasks_that_are_named(tw, project):
    left_out = await tw.create(type="own_span")
    project.start(tw.environment(), "tasks", "--tasks", " greet , hold,", "--tasks=block,greet")
    await tw.until(await tw.create(type="greet"), status="SUCCEEDED")
    assert "Ready for greet, hold, block " in project.log
    assert await tw.runs(left_out) == []


@pytest.mark.parametrize(
    ("names", "complaint"),
    [("greet,gret", "it has block, exit_within, greet, hold"), (" , ", "at least one task")],
)
async def test_a_wrong_choice_of_tasks_is_told_once(project, names, complaint):
    process = project.start(os.environ, "tasks", "--tasks", names, "--processes=2")
    assert await exit_status(process) == 2
    assert project.log.count(complaint) == 1


async def test_a_killed_workers_run_is_tried_again_with_a_higher_fence(tw, project):
    doomed = project.start(tw.environment(worker_lease="2s"))
    job = await project.hold(tw)
    doomed.kill()
    project.start(tw.environment())
    await tw.until(job, status="SUCCEEDED")
    lost, again = await tw.runs(job)
    assert (lost["status"], lost["fireId"]) == ("TIMED_OUT", again["fireId"])
    assert lost["fenceToken"] < again["fenceToken"]


async def test_sigterm_lets_a_run_finish(tw, project):
    process = project.start(tw.environment(drain_timeout="60s"))
    job = await project.hold(tw)
    process.terminate()
    await project.release_once_draining()
    assert await exit_status(process) == 0
    assert [run["status"] for run in await tw.runs(job)] == ["SUCCEEDED"]
    assert project.pids("down") == project.pids("holding")


async def test_a_thread_that_never_returns_is_left_at_the_drain_deadline(tw, project):
    process = project.start(tw.environment(drain_timeout="0s"))
    job = await project.hold(tw)
    process.terminate()
    assert await exit_status(process) == 0
    assert (await tw.runs(job))[0]["errorCode"] == "interrupted"


async def test_a_second_signal_exits_even_while_a_task_blocks_the_loop(tw, project):
    process = project.start(tw.environment())
    await project.hold(tw, "block")
    process.send_signal(signal.SIGINT)
    process.terminate()
    assert await exit_status(process) in (128 + signal.SIGINT, 128 + signal.SIGTERM)


async def test_sys_exit_in_a_tasks_own_asyncio_task_ends_only_that_run(tw, project):
    process = project.start(tw.environment())
    job = await tw.finished(await tw.create(type="exit_within", maxRetries=0))
    assert job["lastRun"]["errorCode"] == "SystemExit"
    await tw.until(await tw.create(type="greet"), status="SUCCEEDED")
    assert process.poll() is None


async def test_a_tasks_own_spans_join_its_fires_trace(tw, project):
    with collector() as otlp:
        process = project.start(tw.environment() | {"OTEL_EXPORTER_OTLP_ENDPOINT": otlp.url})
        job = await tw.finished(await tw.create(type="own_span"))
        process.terminate()
        await exit_status(process)
    root, own, run = sorted(otlp.spans, key=lambda span: span.name)
    assert {span.trace_id for span in otlp.spans} == {job["lastRun"]["traceId"]}
    assert (own.name, own.parent_id, run.parent_id) == ("query", run.span_id, root.span_id)


async def test_a_dead_child_is_replaced_and_children_end_with_a_killed_parent(tw, project):
    parent = project.start(tw.environment(), "tasks:worker", "--processes", "2")
    await eventually(lambda: len(project.pids("up")) == 2)
    victim = min(project.pids("up"))
    os.kill(victim, signal.SIGKILL)
    await eventually(lambda: len(project.pids("up")) == 3)
    parent.kill()
    await eventually(lambda: project.pids("down") == project.pids("up") - {victim})


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the parent", "to the group"])
async def test_one_signal_drains_all_processes(tw, project, send):
    parent = project.start(tw.environment(drain_timeout="60s"), "tasks", "--processes", "2")
    job = await project.hold(tw)
    await eventually(lambda: len(project.pids("up")) == 2)
    send(parent.pid, signal.SIGTERM)
    await project.release_once_draining(2)
    assert await exit_status(parent) == 0
    assert [run["status"] for run in await tw.runs(job)] == ["SUCCEEDED"]


@pytest.mark.parametrize(
    ("arguments", "source", "status", "message"),
    [
        ("taks:worker", "", 2, "did you mean `tasks`?"),
        ("tasks:app", "", 2, "use `tasks:worker`"),
        ("tasks:app --processes 2", "", 2, "use `tasks:worker`"),
        (":worker", "", 2, "as in `tasks:worker`"),
        ("other:worker", "", 2, "has no Worker"),
        ("other:worker", "import missing", 1, 'other.py", line 1'),
        ("other:worker", "from tickwheel import Worker; worker = Worker()", 1, "has no tasks"),
        ("tasks:worker", "", 1, "set TICKWHEEL_NATS_URL"),
        ("tasks:worker --processes 2", "", 1, "set TICKWHEEL_NATS_URL"),
    ],
)
def test_a_mistake_is_explained_without_our_traceback(project, arguments, source, status, message):
    (project.folder / "other.py").write_text(source)
    process = project.start({"TICKWHEEL_DATA_DIR": str(project.folder)}, *arguments.split())
    assert process.wait(60) == status
    assert message in project.log
    assert "cli/commands/worker.py" not in project.log
