import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.processes import CHECKOUT, TICKWHEEL, Command, Dev, clean_environment


class Reader:
    """Someone in a checkout who has `tickwheel dev` running in another terminal."""

    def __init__(self, dev, home, folder):
        self.dev, self.folder, self.commands = dev, folder, []
        (folder / "examples").symlink_to(CHECKOUT / "examples")
        (folder / ".venv").symlink_to(sys.prefix)
        (folder / ".curlrc").write_text("fail-with-body\n")
        self.env = clean_environment(home) | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "CURL_HOME": str(folder),
            "COLUMNS": "120",
            "PYTHONUNBUFFERED": "1",
        }

    def as_new_tenant(self):
        key = subprocess.check_output(
            [TICKWHEEL, "keys", "create", "--tenant", self.folder.name], env=self.env, text=True
        )
        self.env |= {"TICKWHEEL_URL": self.dev.connection["url"], "TICKWHEEL_API_KEY": key.strip()}

    def start(self, *arguments):
        log = self.folder / f".log-{len(self.commands)}"
        self.commands.append(Command(arguments, log, cwd=self.folder, env=self.env))
        return self.commands[-1]

    def run(self, *arguments):
        command = self.start(*arguments)
        assert command.process.wait(150) == 0, command.output
        return command


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="package")
def dev(home):
    dev = Dev(home)
    try:
        yield dev.ready()
    finally:
        dev.stop()


@pytest.fixture
def reader(dev, home, tmp_path):
    reader = Reader(dev, home, tmp_path)
    yield reader
    for command in reader.commands:
        # Also what it left running in the background.
        with suppress(ProcessLookupError):
            os.killpg(command.process.pid, signal.SIGTERM)
        command.wait()
