"""The clients within users' programs: what they load, find, and promise to a type checker."""

import asyncio
import inspect
import subprocess
import sys
from textwrap import dedent
from unittest import mock

import pytest

from tests.support.processes import clean_environment
from tickwheel import AsyncClient, Client, TickwheelError
from tickwheel.client.address import Address, find_address
from tickwheel.config.dev_connection import DevConnection, hold_data_directory, write_connection


def python(folder, source, *arguments, **env):
    (folder / "program.py").write_text(dedent(source))
    done = subprocess.run(
        [sys.executable, *arguments, "program.py"],
        cwd=folder,
        env=clean_environment(folder) | env,
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


async def test_a_program_loads_only_what_it_uses_and_keeps_its_own_config(tw, tmp_path):
    for name in ("config", "store", "domain", "cli"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("OWN = True")
    source = """
        import sys
        import config, store, domain, cli
        HEAVY = "aiohttp asyncpg click litestar msgspec nats opentelemetry rich urllib3".split()
        def loaded(): print(*[name for name in HEAVY if name in sys.modules])
        import tickwheel
        loaded()
        client = tickwheel.Client(); tickwheel.AsyncClient()
        loaded()
        client.create("t", cron="@daily")
        loaded()
        import tickwheel.testing; tickwheel.Worker()
        print("litestar" in sys.modules, "asyncpg" in sys.modules, sys.modules["config"].OWN)
    """
    env = {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": tw.key}
    output = await asyncio.to_thread(python, tmp_path, source, **env)
    assert output.split("\n") == ["", "msgspec", "msgspec urllib3", "False False True", ""]


async def test_one_client_serves_threads_forks_and_loops_without_closing(tw, tmp_path):
    source = """
        import asyncio, os
        from concurrent.futures import ThreadPoolExecutor
        from tickwheel import AsyncClient, Client

        client, async_client = Client(), AsyncClient()
        def create(n): assert client.create("t", payload=n).payload == n
        with ThreadPoolExecutor(8) as threads: list(threads.map(create, range(16)))
        child = os.fork()
        for n in range(20): create([child, n])
        if not child: os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

        async def some(client): await asyncio.gather(*(client.create("t") for _ in range(4)))
        asyncio.run(some(async_client))
        asyncio.run(some(async_client))
        async def once(): await AsyncClient().create("t")
        asyncio.run(once())
    """
    env = {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": tw.key}
    await asyncio.to_thread(python, tmp_path, source, **env)
    assert len(await tw.all("/v1/jobs")) == 16 + 40 + 9


def test_mypy_knows_the_parameters_and_results_of_both_clients(tmp_path):
    # Strict mypy reports an `ignore` that is not needed, so each of them is an assertion.
    source = """
        from collections.abc import AsyncIterator, Iterator
        from datetime import datetime, timedelta
        from typing import Any, assert_type
        from tickwheel import AsyncClient, Client, Job, Run

        async def use(client: Client, other: AsyncClient) -> None:
            job = assert_type(client.create("t", payload={"a": 1}, delay=timedelta(1)), Job)
            assert_type(await other.create(target="https://example.com", cron="@daily"), Job)
            assert_type(job.payload, Any)
            assert_type(job.last_run, Run | None)
            assert_type(client.runs(job, status="FAILED"), Iterator[Run])
            assert_type(other.jobs(labels={"a": "b"}), AsyncIterator[Job])
            assert_type(await other.preview(every="1h"), list[datetime])
            client.create_many([{"type": "t", "delay": 5}])
            client.create("t", max_retry=1)  # type: ignore[call-arg]
            client.create("t", overlap="never")  # type: ignore[arg-type]
            await other.create("t", run_at=5)  # type: ignore[arg-type]
            other.pause(job)  # type: ignore[unused-coroutine]
            await client.pause(job)  # type: ignore[misc]
    """
    assert "Success" in python(tmp_path, source, "-m", "mypy", "--strict")


def test_the_methods_are_ordinary_to_help_and_mocks():
    assert inspect.iscoroutinefunction(AsyncClient.create)
    assert "idempotency_key" in inspect.signature(Client().create).parameters
    assert Client.create.__doc__.startswith("Create a job")
    with pytest.raises(TypeError):
        mock.create_autospec(Client, instance=True).pause()


def test_the_address_is_what_is_given_then_the_environment_then_the_dev(tmp_path, monkeypatch):
    def refusal(*given):
        with pytest.raises(TickwheelError) as caught:
            find_address(*given)
        assert caught.value.code == "not_configured"
        return caught.value.detail

    for name in ("TICKWHEEL_URL", "TICKWHEEL_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("TICKWHEEL_DATA_DIR", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    assert "tickwheel dev" in refusal(None, None)
    dev = "http://127.0.0.1:8080"
    with hold_data_directory(tmp_path):
        write_connection(tmp_path, DevConnection(dev, "dev-key", "", "", ""))
        assert find_address(None, None) == Address(dev, "dev-key")
        assert find_address(f"{dev}/", None) == Address(dev, "dev-key")
        monkeypatch.setenv("TICKWHEEL_URL", "https://example.com/jobs/v1/")
        assert "no API key" in refusal(None, None)
        monkeypatch.setenv("TICKWHEEL_API_KEY", "key\r\n")
        assert find_address(None, None) == Address("https://example.com/jobs", "key")
        assert find_address(dev, "mine") == Address(dev, "mine")
    for url in ("example.com:8080", "http://me:secret@example.com", "http://example.com:x"):
        assert "secret" not in refusal(url, None)
