import shutil
import signal
import socket
import subprocess

import psutil
import pytest

from tests.support.processes import (
    TICKWHEEL,
    Dev,
    clean_environment,
    eventually,
    stop_orphans,
)
from tickwheel.cli.embedded.server import is_alive
from tickwheel.config.dev_connection import running_dev


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "Zoë's home"
    home.mkdir(mode=0o700)
    return home


@pytest.fixture
def start(home):
    started = []

    def start(*arguments, **options):
        started.append(Dev(home, *arguments, **options))
        return started[-1]

    yield start
    for dev in started:
        dev.stop()
    for data in {dev.data for dev in started if dev.data.is_dir()}:
        stop_orphans(data)
        shutil.rmtree(data)


def servers_of(dev):
    servers = psutil.Process(dev.process.pid).children()
    assert len(servers) == 2
    return servers


def refusal(dev):
    assert dev.wait() == 1, dev.output
    assert "Traceback" not in dev.output
    return dev.output


def test_the_printed_curl_lines_run_a_job_and_show_its_history(start, home):
    dev = start().ready()
    create, history = (line for line in dev.output.splitlines() if line.startswith("  curl "))

    def paste(line):
        return subprocess.check_output(line, shell=True, text=True, env=clean_environment(home))

    assert "jobId" in paste(create)
    eventually(lambda: "SUCCEEDED" in paste(history))


def test_only_its_owner_and_this_machine_can_reach_it(start):
    dev = start(env={"TICKWHEEL_HOST": "0.0.0.0"}).ready()
    assert set(dev.connection) == {"url", "apiKey", "webhookSecret", "databaseUrl", "natsUrl"}
    assert (dev.data / "connection.json").stat().st_mode & 0o777 == 0o600
    assert dev.data.stat().st_mode & 0o777 == 0o700
    node = psutil.Process(dev.process.pid)
    assert {c.laddr.ip for c in node.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=repr)
def test_a_signal_stops_it_and_its_servers(start, number):
    dev = start().ready()
    servers = servers_of(dev)
    assert dev.stop(number) == 0, dev.output
    assert not any(map(is_alive, servers))
    assert "Traceback" not in dev.output


@pytest.mark.parametrize("moment", ["postgres/initdb-*/data", "postgres/server.pid"])
def test_ctrl_c_while_it_starts_leaves_nothing_in_the_way(start, moment):
    dev = start()
    dev.wait_until(lambda: any(dev.data.glob(moment)) or any(dev.data.glob("nats/server.pid")))
    children = psutil.Process(dev.process.pid).children()
    assert dev.stop() == 0, dev.output
    assert not any(map(is_alive, children))
    start().ready().run_a_webhook()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=repr)
def test_a_restart_keeps_jobs_credentials_and_addresses(start, number):
    first = start().ready()
    job = first.run_a_webhook()
    old_servers = servers_of(first)
    first.stop(number)

    second = start().ready()
    assert not any(map(is_alive, old_servers))
    assert second.connection == first.connection
    assert second.call(f"/v1/jobs/{job['jobId']}")["status"] == "SUCCEEDED"
    second.run_a_webhook()


def test_it_recovers_when_its_servers_were_killed_with_it(start):
    first = start().ready()
    job = first.call("/v1/jobs", {"type": "later", "schedule": {"delay": "1h"}})
    for process in [psutil.Process(first.process.pid), *servers_of(first)]:
        process.kill()
    first.wait()
    assert start().ready().call(f"/v1/jobs/{job['jobId']}")["status"] == "SCHEDULED"


def test_a_key_that_no_longer_works_is_replaced(start):
    first = start().ready()
    first.stop()
    shutil.rmtree(first.data / "postgres")
    second = start().ready()
    assert second.connection["apiKey"] != first.connection["apiKey"]
    second.run_a_webhook()


def test_it_is_found_in_another_directory_until_it_is_killed(start, home, monkeypatch):
    monkeypatch.delenv("TICKWHEEL_DATA_DIR", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ".local/state"))
    dev = start(data=home / "elsewhere").ready()
    assert running_dev().api_key == dev.connection["apiKey"]
    dev.stop(signal.SIGKILL)
    assert running_dev() is None


def test_a_second_dev_is_refused_and_the_first_goes_on(start):
    first = start().ready()
    assert f"another `tickwheel dev` (process {first.process.pid})" in refusal(start())
    assert (first.data / "connection.json").exists()
    first.run_a_webhook()


def test_a_busy_port_is_explained(start):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"port {port} is in use" in refusal(start("--port", str(port)))


@pytest.mark.parametrize("variable", ["TICKWHEEL_POSTGRES_BIN", "TICKWHEEL_NATS_SERVER"])
def test_a_missing_program_is_explained(start, home, variable):
    assert f"{variable} is {home}/absent" in refusal(start(env={variable: f"{home}/absent"}))


def test_a_data_directory_that_cannot_be_made_is_explained(start):
    assert "cannot keep data in" in refusal(start(data=TICKWHEEL / "data"))
