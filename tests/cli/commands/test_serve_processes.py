"""`tickwheel serve --processes`: several nodes behind one port."""

import asyncio
import re
import signal
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL, Command
from tests.support.tasks import no_fires_left


class Group(Command):
    def __init__(self, tw, log, *flags, **settings):
        command = [TICKWHEEL, "serve", "--port", "0", *flags]
        super().__init__(command, log, env=tw.environment(**settings))
        self.tw, self.children = tw, []

    async def ready(self, count):
        def urls():
            assert self.process.poll() is None, self.output
            found = re.findall(r"is ready at (\S+)", self.output)
            return len(found) == count and set(found)

        (self.tw.url,) = await eventually(urls, 90)
        self.children = psutil.Process(self.process.pid).children()

    def left(self):
        def is_alive(child):
            with suppress(psutil.NoSuchProcess):
                return child.status() != psutil.STATUS_ZOMBIE

        return list(filter(is_alive, self.children))


@pytest.fixture
def start(idle, tmp_path):
    groups = []

    def run(*flags, **settings):
        groups.append(Group(idle, tmp_path / "log", *flags, **settings))
        return groups[-1]

    yield run
    for group in groups:
        group.stop(signal.SIGKILL)
        for child in group.left():
            child.kill()
        print(group.output)


async def scrape(tw, name):
    """By process, over a new connection."""
    async with aiohttp.ClientSession() as http, http.get(f"{tw.url}/metrics") as reply:
        families = list(text_string_to_metric_families(await reply.text()))
    assert len(families) == len({family.name for family in families})
    sums = {}
    for sample in (sample for family in families for sample in family.samples):
        process = sample.labels["process"]
        if sample.name == name:
            sums[process] = sums.get(process, 0) + sample.value
    return sums


def refuses(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0


async def test_each_process_answers_for_all_and_one_that_dies_is_replaced(idle, start, receiver):
    group = start(processes=2)
    await group.ready(2)
    await idle.create_many([{"target": receiver.url}] * 50)
    await no_fires_left(idle)

    async def shared_evenly():
        return await scrape(idle, "tickwheel_buckets") == {"1": 128, "2": 128}

    await eventually(shared_evenly)
    starts = [await scrape(idle, "tickwheel_starts_total") for _ in range(10)]
    assert starts == starts[:1] * 10
    assert sum(starts[0].values()) == 50

    for child in group.children:
        child.suspend()
        assert sorted((await scrape(idle, "tickwheel_process_up")).values()) == [0, 1]
        child.resume()

    group.children[0].kill()
    await group.ready(3)
    assert await scrape(idle, "tickwheel_process_up") == {"1": 1, "2": 1}
    assert await asyncio.to_thread(group.stop) == 0
    assert group.left() == []
    assert "Traceback" not in group.output


@pytest.mark.parametrize("how", ["SIGTERM", "SIGTERM to each", "SIGKILL", "two signals"])
async def test_no_process_outlives_the_command(idle, start, receiver, how):
    group = start("--processes", "2", drain_timeout="60s")
    await group.ready(2)
    may_answer = asyncio.Event()

    async def respond(request):
        await may_answer.wait()
        return 200

    receiver.respond = respond
    await idle.create(target=receiver.url, timeout="5m")
    await receiver.received()

    group.process.send_signal(signal.SIGKILL if how == "SIGKILL" else signal.SIGTERM)
    await eventually(lambda: refuses(idle.url))
    if how == "SIGTERM to each":
        for child in group.left():
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        await eventually(lambda: "stopping\n" in group.output)
    if how == "two signals":
        group.process.terminate()
    else:
        may_answer.set()
        await no_fires_left(idle)

    assert await asyncio.to_thread(group.wait) == (-signal.SIGKILL if how == "SIGKILL" else 0)
    await eventually(lambda: not group.left())
    assert len(receiver.requests) == 1


async def test_a_bad_setting_is_told_once(start):
    group = start("--processes", "3", archive_url="ftp://127.0.0.1/x")
    assert await asyncio.to_thread(group.wait) == 1
    (line,) = group.output.splitlines()
    assert line.startswith("Error: TICKWHEEL_ARCHIVE_URL must be")


@pytest.mark.timeout(200)
async def test_a_crash_loop_ends_the_command(idle, start):
    group = start("--processes", "2")
    await group.ready(2)
    await idle.sql("INSERT INTO migrations VALUES (1000)")

    group.children[0].kill()

    assert await asyncio.to_thread(group.wait) == 1
    assert group.output.splitlines()[-1].startswith("Error: a process failed 5 times in a row")
    assert group.left() == []
