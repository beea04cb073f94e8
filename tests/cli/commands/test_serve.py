import asyncio
import re
import signal
import socket

import pytest

from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL, Command, clean_environment
from tickwheel.cli.embedded import free_port


@pytest.fixture
def start(tmp_path):
    commands = []

    def run(*arguments, **variables):
        env = clean_environment(tmp_path) | {f"TICKWHEEL_{k}": v for k, v in variables.items()}
        commands.append(Command([TICKWHEEL, *arguments], tmp_path / "log", env=env))
        return commands[-1]

    yield run
    for command in commands:
        command.stop(signal.SIGKILL)


async def test_a_node_takes_its_settings_from_a_file_and_flags(idle, start, tmp_path):
    config = tmp_path / "tickwheel.toml"
    config.write_text(
        f'database_url = "{idle.postgres_url}"\nnats_url = "{idle.nats_url}"\n'
        f'namespace = "{idle.namespace}"\nroles = ["webhooks"]\nport = 0\n'
    )
    node = start("--config", config, "serve", "--roles", "Gateway, scheduler")
    ready = await eventually(lambda: re.search(r"ready at (\S+) as (.*)", node.output))
    assert ready[2] == "gateway, scheduler"
    idle.url = ready[1]
    assert await idle.all("/v1/jobs") == []
    assert await asyncio.to_thread(node.stop, signal.SIGTERM) == 0


def test_a_node_waits_for_postgres_and_can_be_stopped_meanwhile(start, nats_url):
    url = f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db"
    node = start("serve", "--port", "0", DATABASE_URL=url, NATS_URL=nats_url)
    node.wait_until(lambda: "waiting: cannot reach Postgres" in node.output)
    assert node.stop(signal.SIGTERM) == 0
    assert "hunter2" not in node.output


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"DATABASE_URL": ""}, "set TICKWHEEL_DATABASE_URL"),
        ({"DATABASE_URL": "mysql://127.0.0.1/db"}, "not a Postgres URL"),
        ({"NATS_URL": ""}, "set TICKWHEEL_NATS_URL"),
        ({"ARCHIVE_URL": "ftp://127.0.0.1/x"}, "TICKWHEEL_ARCHIVE_URL must be"),
    ],
)
def test_a_bad_setting_ends_it_with_one_line(start, postgres_url, nats_url, variables, complaint):
    servers = {"DATABASE_URL": postgres_url, "NATS_URL": nats_url}
    node = start("serve", "--port", "0", **servers | variables)
    assert node.wait() == 1
    (line,) = node.output.splitlines()
    assert complaint in line


def test_a_host_that_can_be_no_name_is_named(start, postgres_url, nats_url):
    node = start("serve", "--host", "nope..x", DATABASE_URL=postgres_url, NATS_URL=nats_url)
    assert node.wait() == 1
    assert node.output == "Error: cannot listen on nope..x:8080: that is no host name\n"


def test_a_port_in_use_is_named(start, postgres_url, nats_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        node = start("serve", "--port", str(port), DATABASE_URL=postgres_url, NATS_URL=nats_url)
        assert node.wait() == 1
    assert node.output == f"Error: cannot listen on 127.0.0.1:{port}: the port is in use\n"


@pytest.mark.parametrize(("aiohttp", "warned"), [("3.14.2", True), ("3.14.10", False)])
def test_a_node_that_calls_webhooks_warns_of_an_unsafe_aiohttp(
    tmp_path, postgres_url, nats_url, aiohttp, warned
):
    (installed := tmp_path / f"aiohttp-{aiohttp}.dist-info").mkdir()
    (installed / "METADATA").write_text(f"Name: aiohttp\nVersion: {aiohttp}\n")
    env = clean_environment(tmp_path) | {
        "PYTHONPATH": str(tmp_path),
        "TICKWHEEL_DATABASE_URL": postgres_url,
        "TICKWHEEL_NATS_URL": nats_url,
        "TICKWHEEL_NAMESPACE": f"aiohttp_{aiohttp.replace('.', '_')}",
    }
    node = Command([TICKWHEEL, "serve", "--port", "0"], tmp_path / "log", env=env)
    try:
        node.wait_until(lambda: "is ready" in node.output)
    finally:
        node.stop()
    assert ("install aiohttp 3.14.3 or later" in node.output) == warned
