"""Tickwheel's commands as real processes, driven as a person at a terminal would."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from tickwheel.cli.embedded import NatsServer, PostgresServer

CHECKOUT = Path(__file__).parents[2]
SOURCE_FOLDERS = sorted(
    {init.parent.name for init in CHECKOUT.glob("*/__init__.py")} - {"loadtest"}
)
TICKWHEEL = Path(sys.executable).with_name("tickwheel")


def eventually(condition, seconds=60):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.05)
    return value


def clean_environment(home):
    """This process's environment, less whatever would lead a command to someone's installation."""
    servers = ("TICKWHEEL_POSTGRES_BIN", "TICKWHEEL_NATS_SERVER")
    dropped = ("TICKWHEEL_", "OTEL_", "XDG_", "PYTHONPATH")
    kept = {k: v for k, v in os.environ.items() if k in servers or not k.startswith(dropped)}
    return kept | {"HOME": str(home), "no_proxy": "*"}


def call(url, key, body=None):
    request = urllib.request.Request(
        url,
        data=None if body is None else json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=30) as response:
        return json.load(response)


class Command:
    """A process whose output goes to a file."""

    def __init__(self, arguments, log, **options):
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **options,
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_until(self, condition):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        return eventually(met)

    def wait(self):
        return self.process.wait(90)

    def stop(self, number=signal.SIGINT):
        """Signal the whole process group, as a terminal does, and give the exit status."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)
        try:
            return self.wait()
        finally:
            self.process.kill()


class Dev(Command):
    """`tickwheel dev` for the person whose home directory is `home`."""

    def __init__(self, home, *arguments, program=TICKWHEEL, data=None, env=None, **options):
        self.data = data or home / ".local/state/tickwheel/dev"
        super().__init__(
            [program, "dev", "--port", "0", *(["--data-dir", data] if data else []), *arguments],
            home / f"dev-{time.monotonic_ns()}.log",
            cwd=home,
            env=clean_environment(home) | (env or {}),
            **options,
        )

    def ready(self):
        self.wait_until(lambda: "Tickwheel is ready" in self.output)
        self.connection = json.loads((self.data / "connection.json").read_text())
        return self

    def call(self, path, body=None):
        return call(self.connection["url"] + path, self.connection["apiKey"], body)

    def run_a_webhook(self):
        target = self.connection["url"] + "/healthz"
        job = self.call("/v1/jobs", {"target": target, "method": "GET"})
        self.wait_until(lambda: self.call(f"/v1/jobs/{job['jobId']}")["status"] == "SUCCEEDED")
        return job


def stop_orphans(data):
    PostgresServer(data / "postgres").stop_orphan()
    NatsServer(data / "nats").stop_orphan()
