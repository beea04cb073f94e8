"""compose.yaml's commands, variables and health checks, run as plain processes on loopback."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError

from tests.support.collector import collector
from tests.support.processes import (
    CHECKOUT,
    TICKWHEEL,
    Command,
    call,
    clean_environment,
)
from tickwheel.cli.embedded import PostgresServer, free_port
from tickwheel.cli.embedded.binaries import find_nats, find_postgres

# Starts like a number, which NATS's configuration language would take it for.
PASSWORD = "12e45f" * 8


def read_yaml(text):
    """Like the compose client, and unlike PyYAML, this parser refuses a key that is given twice."""
    return YAML(typ="rt").load(text)


def read_services(dot_env):
    text = (CHECKOUT / "compose.yaml").read_text()
    filled = re.sub(r"\$\{(\w+)[^}]*\}", lambda match: dot_env.get(match[1], '""'), text)
    return read_yaml(filled)["services"]


SERVICES = read_services({"POSTGRES_PASSWORD": PASSWORD, "NATS_PASSWORD": PASSWORD})


class Stack(ExitStack):
    """Stands in for the engine: each container address becomes a free one on loopback."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.swaps = {"0.0.0.0": "127.0.0.1"}

    def local(self, text):
        return re.sub("|".join(map(re.escape, self.swaps)), lambda m: self.swaps[m[0]], text)

    def environment(self, name):
        path = [TICKWHEEL.parent, find_postgres(), find_nats().parent, os.environ["PATH"]]
        given = SERVICES[name]["environment"]
        return (
            clean_environment(self.directory)
            | {"PATH": os.pathsep.join(map(str, path))}
            | {variable: self.local(value) for variable, value in given.items()}
        )

    def is_healthy(self, name):
        _, *check = map(self.local, SERVICES[name]["healthcheck"]["test"])
        return (
            subprocess.run(check, env=self.environment(name), capture_output=True).returncode == 0
        )

    def start(self, name, *more):
        command = Command(
            [*map(self.local, SERVICES[name]["command"]), *more],
            self.directory / f"{name}.log",
            env=self.environment(name),
            cwd=self.directory,
        )
        self.callback(command.stop, signal.SIGTERM)
        if "healthcheck" in SERVICES[name]:
            command.wait_until(lambda: self.is_healthy(name))
        return command

    def start_postgres(self):
        service = SERVICES["postgres"]
        settings = dict(flag.removeprefix("--").split("=") for flag in service["command"][1:])
        server = PostgresServer(self.directory / "postgres", settings=settings)
        (server.directory / "password").write_text(service["environment"]["POSTGRES_PASSWORD"])
        self.callback(shutil.rmtree, server.directory)
        self.enter_context(server)
        create = f"CREATE DATABASE {service['environment']['POSTGRES_DB']}"
        subprocess.run([find_postgres() / "psql", "-Xqc", create, server.url], check=True)
        self.swaps["postgres:5432"] = f"127.0.0.1:{server.port}"
        self.swaps["--port=5432"] = f"--port={server.port}"
        assert self.is_healthy("postgres")

    def start_nats(self):
        source, target, _ = SERVICES["nats"]["volumes"][0].split(":")
        config, port = self.directory / "nats.conf", free_port()
        self.swaps |= {
            target: str(config),
            "nats:4222": f"127.0.0.1:{port}",
            "port: 4222": f'listen: "127.0.0.1:{port}"',
            "127.0.0.1:8222": f"127.0.0.1:{free_port()}",
            '"/data"': f'"{self.directory}"',
        }
        config.write_text(self.local((CHECKOUT / source).read_text()))
        self.start("nats")

    def start_trace_viewer(self):
        viewer = self.enter_context(collector())
        self.swaps["http://jaeger:4318"] = viewer.url
        return viewer

    def start_listening(self, name, flag="--port"):
        port = free_port()
        self.swaps["127.0.0.1:8080"] = f"127.0.0.1:{port}"
        return self.start(name, flag, str(port)), f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("name", SERVICES)
def test_images_are_pinned_and_ports_are_on_loopback(name):
    service = SERVICES[name]
    assert "build" in service or re.search(r":\d+\.\d+", service["image"])
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_a_job_created_on_one_node_is_run_by_the_worker_and_read_on_the_other(tmp_path):
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    with Stack(tmp_path) as stack:
        stack.start_postgres()
        stack.start_nats()
        viewer = stack.start_trace_viewer()
        node_1, url_1 = stack.start_listening("node-1")
        node_2, url_2 = stack.start_listening("node-2")
        worker, _ = stack.start_listening("worker", "--health-port")
        key = subprocess.check_output(
            [TICKWHEEL, "keys", "create", "--tenant", "main"],
            env=stack.environment("node-1"),
            text=True,
        ).strip()

        job = call(f"{url_1}/v1/jobs", key, {"type": "greet", "payload": {"name": "Ada"}})
        address = f"{url_2}/v1/jobs/{job['jobId']}"
        worker.wait_until(lambda: call(address, key)["status"] == "SUCCEEDED")
        (run,) = call(f"{address}/runs", key)["items"]
        assert run["result"] == "Hello, Ada!"

        for command in (worker, node_1, node_2):
            assert command.stop(signal.SIGTERM) == 0, command.output
        assert run["traceId"] in {span.trace_id for span in viewer.spans}


def test_the_parser_would_notice_a_variable_that_is_set_twice():
    text = (CHECKOUT / "compose.yaml").read_text()
    (line,) = re.findall(r" *TICKWHEEL_TRACE_URL.*\n", text)
    with pytest.raises(DuplicateKeyError, match="TICKWHEEL_TRACE_URL"):
        read_yaml(text.replace(line, line * 2))
