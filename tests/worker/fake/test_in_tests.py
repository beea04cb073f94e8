"""The fake in its surroundings: threads, event loops, pytest and Django."""

import asyncio
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tickwheel import AsyncClient, Client, TickwheelError, Worker
from tickwheel.domain.problems import Conflict
from tickwheel.testing import fake


@pytest.fixture
def worker():
    return Worker()


async def test_nothing_reaches_a_server_until_the_block_ends(worker, monkeypatch):
    task = worker.task("task")(lambda: "done")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setenv("TICKWHEEL_URL", f"http://{address}")
        monkeypatch.setenv("TICKWHEEL_NATS_URL", f"nats://{address}")
        monkeypatch.setenv("TICKWHEEL_API_KEY", "key")
        before = Client()
        assert address in before.url
        with fake(worker) as jobs:
            within = Client(timeout=0.05, retries=0)
            before.create("task")
            within.create("task")
            await AsyncClient().create("task")
            with ThreadPoolExecutor() as threads:
                results = threads.map(lambda _: task.enqueue().result(), range(8))
                assert list(results) == ["done"] * 8
            with pytest.raises(Conflict, match="no worker starts"):
                await worker.__aenter__()
        assert len(jobs.created) == 11
        with pytest.raises(BlockingIOError):
            server.accept()

        with pytest.raises(TickwheelError, match=address):
            within.create("task")
        server.accept()[0].close()
    with pytest.raises(RuntimeError, match="not active"):
        jobs.run_due()


def test_tasks_and_hooks_run_in_the_tests_thread(worker):
    seen, loops = [], set()

    def note(what):
        seen.append((what, threading.get_ident()))

    @worker.on_startup
    async def start():
        note("start")
        loops.add(asyncio.get_running_loop())

    worker.on_shutdown(lambda: note("stop"))

    @worker.around_run
    async def outer(ctx):
        note("outer")
        yield

    @worker.around_run
    def inner(ctx):
        note("inner")
        yield

    @worker.task
    def plain():
        note("plain")
        asyncio.run(asyncio.sleep(0))  # which fails if a loop runs here

    @worker.task
    async def awaited():
        note("awaited")
        loops.add(asyncio.get_running_loop())

    with fake(worker, raise_errors=True):
        plain.enqueue().result()
        awaited.enqueue().result()

    order = ["start", "outer", "inner", "plain", "outer", "inner", "awaited", "stop"]
    assert seen == [(what, threading.get_ident()) for what in order]
    assert len(loops) == 1


async def test_in_an_async_test_async_tasks_have_its_loop(worker):
    loop, stopped = asyncio.get_running_loop(), []

    @worker.on_shutdown
    async def stop():
        stopped.append(asyncio.get_running_loop())

    @worker.task
    async def is_here(steps: int) -> bool:
        for _ in range(steps):
            await asyncio.sleep(0)
        return asyncio.get_running_loop() is loop

    plain = worker.task("plain")(lambda: is_here.enqueue(0).result() is not None)
    async with fake(worker, raise_errors=True) as jobs:
        slow, quick = await is_here.aenqueue(50), await is_here.aenqueue(0)
        assert await asyncio.gather(quick.aresult(), slow.aresult()) == [True, True]
        await is_here.aenqueue(0, delay="1h")
        assert [run.result for run in await jobs.aadvance("1h")] == [True]
        assert await (await plain.aenqueue()).aresult() is True
        await is_here.aenqueue(0)
        assert [run.result for run in jobs.run_due()] == [False]
    assert stopped == [loop]


def test_an_exception_is_logged_and_warned_of_or_else_raised(worker, caplog):
    broken = worker.task("broken")(lambda: 1 / 0)
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"), fake(worker):
        Client().get(broken.enqueue(), wait=1)
    assert caplog.records[-1].exc_info[0] is ZeroDivisionError

    with fake(worker, raise_errors=True) as jobs:
        broken.enqueue()
        for attempt in (1, 2):
            with pytest.raises(ZeroDivisionError):
                jobs.advance("10s")
            assert jobs.created[0].attempts == attempt


@pytest.mark.parametrize("kind", [KeyboardInterrupt, pytest.fail.Exception])
@pytest.mark.parametrize("is_async", [False, True])
def test_what_is_meant_for_the_test_reaches_it(worker, kind, is_async):
    def plain():
        raise kind

    async def awaited():
        raise kind

    with fake(worker) as jobs:
        worker.task(awaited if is_async else plain).enqueue()
        with pytest.raises(kind):
            jobs.run_due()
        assert jobs.run_due() == []


def test_an_inner_fake_gives_the_clients_back(worker):
    with fake(worker) as outer:
        with fake(worker) as inner:
            Client().create("inner")
        Client().create("outer")
    assert [job.type for job in inner.created + outer.created] == ["inner", "outer"]


def run(folder, files, *arguments):
    for name, text in files.items():
        (folder / name).write_text(text)
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


USERS_TESTS = """
import sys

def test_the_plugin_has_loaded_nothing():
    loaded = [name for name in sys.modules if name.startswith("tickwheel.")]
    assert loaded == ["tickwheel.pytest_plugin"]

def test_a_job(tickwheel_jobs):
    from shop import greet
    assert greet.enqueue().result() == "hello"
    assert not {"asyncpg", "litestar", "tickwheel.gateway", "tickwheel.store"} & {*sys.modules}
"""
SHOP = """
from tickwheel import Worker
worker = Worker()
greet = worker.task("greet")(lambda: "hello")
"""


def test_pytest_finds_the_fixture_and_its_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    files = {
        "pytest.ini": "[pytest]\ntickwheel_worker = shop:worker",
        "shop.py": SHOP,
        "test_shop.py": USERS_TESTS,
    }
    assert "2 passed" in run(tmp_path, files, "pytest", "-p", "tickwheel")


DJANGO_TESTS = """
import django
from django.conf import settings
from django.core.management import call_command

settings.configure(
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}},
)
django.setup()
call_command("migrate", verbosity=0)

from django.contrib.auth.models import Group
from django.test import TestCase
from tickwheel import Worker
from tickwheel.testing import fake

worker = Worker()
plain = worker.task("plain")(lambda: Group.objects.count())
nested = worker.task("nested")(lambda: plain.enqueue().result() + awaited.enqueue().result())

@worker.task
async def awaited():
    return await Group.objects.acount()

class Transaction(TestCase):
    def setUp(self):
        self.jobs = self.enterContext(fake(worker, raise_errors=True))
        Group.objects.create(name="never committed")
        for task in (plain, awaited, nested):
            task.enqueue()

    def check(self, runs):
        self.assertEqual([run.result for run in runs], [1, 1, 1, 1, 2])

    def test_plain(self):
        self.check(self.jobs.run_due())

    async def test_awaited(self):
        self.check(await self.jobs.arun_due())

    async def test_blocking_in_a_loop(self):
        self.check(self.jobs.run_due())
"""


def test_tasks_of_both_kinds_see_a_django_tests_transaction(tmp_path):
    assert "Ran 3 tests" in run(tmp_path, {"test_shop.py": DJANGO_TESTS}, "unittest")
