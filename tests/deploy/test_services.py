"""The commands and probes of the systemd units and of the Kubernetes manifest, as processes."""

import configparser
import shlex
import shutil
import signal
import urllib.request
from contextlib import ExitStack, suppress

import pytest
from ruamel.yaml import YAML

from tests.support.processes import CHECKOUT, TICKWHEEL, Command, Dev, clean_environment
from tickwheel.cli.embedded import free_port
from tickwheel.config.settings import load_settings
from tickwheel.worker.supervision.parent import LAST_WORDS

DEPLOY = CHECKOUT / "deploy"


def units():
    for path in sorted(DEPLOY.glob("*.service")):
        unit = configparser.ConfigParser()
        unit.read(path)
        command = shlex.split(unit["Service"]["ExecStart"])
        probes = [(path, command[-1]) for path in ("/healthz", "/readyz")]
        yield pytest.param(command, probes, unit.getint("Service", "TimeoutStopSec"), id=path.stem)


def deployments():
    for document in YAML(typ="safe").load_all(DEPLOY / "kubernetes.yaml"):
        if document["kind"] == "Deployment":
            pod = document["spec"]["template"]["spec"]
            (container,) = pod["containers"]
            ports = {port["name"]: str(port["containerPort"]) for port in container["ports"]}
            gets = [probe["httpGet"] for key, probe in container.items() if key.endswith("Probe")]
            probes = [(get["path"], ports[get["port"]]) for get in gets]
            grace = pod["terminationGracePeriodSeconds"]
            yield pytest.param(container["command"], probes, grace, id=f"pod-{container['name']}")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    dev = Dev(tmp_path_factory.mktemp("home"))
    try:
        yield dev.ready().connection
    finally:
        dev.stop()


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


@pytest.mark.parametrize(("command", "probes", "grace"), [*units(), *deployments()])
def test_it_starts_passes_its_probes_and_has_time_to_drain(
    servers, tmp_path, command, probes, grace
):
    assert grace > load_settings().drain_timeout.total_seconds() + LAST_WORDS
    shutil.copy(CHECKOUT / "examples/tasks.py", tmp_path)
    env = clean_environment(tmp_path) | {"TICKWHEEL_NATS_URL": servers["natsUrl"]}
    if "serve" in command:
        env["TICKWHEEL_DATABASE_URL"] = servers["databaseUrl"]
    local = {"0.0.0.0": "127.0.0.1", command[-1]: str(free_port())}
    arguments = [TICKWHEEL, *(local.get(word, word) for word in command[1:])]
    urls = [f"http://127.0.0.1:{local[port]}{path}" for path, port in probes]

    with ExitStack() as stack:
        process = Command(arguments, tmp_path / "log", env=env, cwd=tmp_path)
        stack.callback(process.stop, signal.SIGTERM)
        process.wait_until(lambda: all(map(answers, urls)))
        assert process.stop(signal.SIGTERM) == 0, process.output
