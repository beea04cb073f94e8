"""`tickwheel worker --health-port` tells the truth, whatever its tasks and servers do."""

import os
import re
import signal
import socket
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.installation import Api, eventually
from tests.support.processes import CHECKOUT, TICKWHEEL
from tests.support.worker_site import Site
from tickwheel.cli.embedded import NatsServer

WORKER = (TICKWHEEL, "worker", "tasks")
MORE_TASKS = """
worker._hooks.startup.clear()  # several processes cannot bind one port

@worker.on_startup
def wait():
    note("started")
    while os.path.exists("hold"):
        time.sleep(0.02)

@worker.task
async def leave_a_blocker():
    asyncio.get_running_loop().call_later(0.5, time.sleep, 600)
"""


class Port(Api):
    async def shows(self, *states, alive=True):
        ready = "ready" in states

        async def probe():
            reply = await self.request("GET", "/readyz")
            return reply if sorted(reply.json["processes"]) == sorted(states) else None

        reply = await eventually(probe)
        assert (reply.status, reply.json["ready"]) == (200 if ready else 503, ready)
        reply = await self.request("GET", "/healthz")
        assert (reply.status, reply.json) == (200 if alive else 503, {"alive": alive})

    async def metric(self, name, **labels):
        text = (await self.request("GET", "/metrics")).body.decode()
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        found = [s for s in samples if s.name.removeprefix("tickwheel_worker_") == name]
        return next((s.value for s in found if s.labels == labels), None)

    async def counts(self, value, name, **labels):
        async def probe():
            return await self.metric(name, **labels) == value

        await eventually(probe)


@pytest.fixture
def site(tw, tmp_path):
    with Site(tw, tmp_path) as site:
        with (tmp_path / "tasks.py").open("a") as tasks:
            tasks.write(MORE_TASKS)
        yield site


async def start(site, *flags, **settings):
    site.start(*WORKER, "--health-port=0", *flags, **settings)
    found = await eventually(lambda: re.search(r"metrics are at (\S+)", site.log))
    return Port(site.tw.http, found[1], "")


async def test_it_is_ready_from_the_end_of_its_hooks_until_its_drain(site):
    (site.folder / "hold").touch()
    port = await start(site, drain_timeout="60s")
    assert port.url.startswith("http://127.0.0.1:")
    await eventually(lambda: site.pids("started"))
    await port.shows("starting")
    (site.folder / "hold").unlink()
    await port.shows("ready")
    assert (await port.request("HEAD", "/readyz?probe=1")).status == 200
    assert (await port.request("GET", "/other")).status == 404

    await site.begun("neighbour")
    await port.counts(1, "running")
    site.processes[0].terminate()
    await port.shows("draining")
    (site.folder / "release").touch()
    await eventually(lambda: site.processes[0].poll() == 0)
    assert "Traceback" not in site.log


@pytest.mark.parametrize("task", ["loop", "gil"])
async def test_a_busy_worker_stays_alive_for_longer_than_its_lease(site, task):
    port = await start(site, worker_lease="2s")
    job = await site.begun(task, payload=6)
    await port.shows("blocked")
    await port.counts(1, "running")

    async def is_done():
        assert (await port.request("GET", "/healthz")).status == 200
        return await port.metric("runs_total", task=task, status="SUCCEEDED")

    await eventually(is_done)
    await port.shows("ready")
    assert await site.codes(job) == [None]
    assert await port.metric("run_seconds_sum", task=task) >= 6


async def test_a_replacement_is_shown_and_the_counts_outlive_it(site):
    port = await start(site, drain_timeout="60s")
    await site.codes(await site.tw.create(type="cancels_itself", maxRetries=0))
    await site.begun("neighbour")
    await site.begun("thread", payload=600, timeout="1s", maxRetries=0)
    await port.shows("replacing")
    assert await port.metric("overdue") == 1
    (site.folder / "release").touch()
    await port.shows("ready")
    assert await port.metric("replacements_total", cause="stuck") == 1
    assert await port.metric("runs_total", task="cancels_itself", status="FAILED") == 1
    assert await port.metric("run_seconds_count", task="neighbour") == 1
    assert await port.metric("overdue") == 0

    text = (await port.request("GET", "/metrics")).body.decode()
    manual = (CHECKOUT / "docs/operations.md").read_text()
    listed = re.findall(r"^\| `(tickwheel_worker_\w+)`", manual, re.M)
    assert set(listed) == set(re.findall(r"^# TYPE (tickwheel_\w+)", text, re.M))


@pytest.mark.parametrize("task", ["thread", "loop", "gil"])
async def test_it_is_not_alive_when_it_is_stuck_and_will_not_be_replaced(site, task):
    port = await start(site, "--concurrency=1", stuck_grace="off", worker_lease="2s")
    await site.begun(task, payload=600, timeout="1s")
    await port.shows("hung", alive=False)
    assert await port.metric("overdue") == 1


async def test_it_is_not_alive_when_something_other_than_a_task_blocks_it(site):
    port = await start(site, worker_lease="2s")
    await site.tw.create(type="leave_a_blocker")
    await port.shows("hung", alive=False)


async def test_each_process_is_accounted_for(site):
    port = await start(site, "--processes=2", "--concurrency=3", worker_lease="2s")
    await port.shows("ready", "ready")
    assert await port.metric("slots") == 6
    if sys.platform == "linux":
        assert await port.metric("process_resident_memory_bytes", process="2") > 0
    pid = site.pids("started")[0]
    os.kill(pid, signal.SIGSTOP)
    await port.shows("ready", "hung", alive=False)
    os.kill(pid, signal.SIGKILL)
    await port.counts(1, "replacements_total", cause="died")
    await port.counts(2, "processes", state="ready")


async def test_an_outage_takes_readiness_and_leaves_liveness(site, tmp_path):
    with NatsServer(tmp_path / "nats") as server:
        port = await start(site, nats_url=server.url)
        await port.shows("no_node")
        node = await site.tw.start_node(nats_url=server.url)
        await port.shows("ready")
        await node.stop()
        await port.shows("no_node")
    await port.shows("no_nats")


INTERRUPTED = """
import signal, sys
from tickwheel.cli.main import main

def hook(event, arguments):
    if event == "import" and arguments[0] == sys.argv[1]:
        signal.raise_signal(signal.SIGINT)
    elif event == "subprocess.Popen":
        print("A process was started", file=sys.stderr)

sys.addaudithook(hook)
main(["worker", "tasks", "--processes=2", "--health-port=0"])
"""


@pytest.mark.parametrize("module", ["nats", "prometheus_client"])
async def test_ctrl_c_during_the_supervisors_imports_starts_no_process(site, module):
    process = site.start(sys.executable, "-c", INTERRUPTED, module)
    await eventually(process.poll)
    assert site.log.strip() == "Aborted!"


async def test_a_port_in_use_is_told_before_anything_starts(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        process = site.start(*WORKER, f"--health-port={number}", "--host=127.0.0.1")
        await eventually(process.poll)
    assert f"cannot listen on 127.0.0.1:{number}: the port is in use" in site.log
    assert "Traceback" not in site.log
    assert not site.pids("started")
