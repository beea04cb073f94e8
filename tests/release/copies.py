"""Installs a release from the git history, and runs programs under it or under today's code."""

import asyncio
import fcntl
import json
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import tickwheel
from tests.support.installation import eventually
from tests.support.processes import CHECKOUT, Command, clean_environment

PROGRAMS = Path(__file__).with_name("programs")
TODAY = Path(tickwheel.__file__).parents[1]


def install(release, place):
    """The folder that holds the release's package. Pytest's processes may share `place`."""
    folder = place / release.commit
    with (place / f"{release.commit}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with TemporaryDirectory(dir=place) as source:
                subprocess.run(["tar", "-x", "-C", source], input=_archive(release), check=True)
                built = Path(source, "installed")
                options = ["--no-deps", "--compile-bytecode", "--python", sys.executable]
                command = ["uv", "pip", "install", "-q", *options, "--target", built, source]
                subprocess.run(command, check=True)
                built.rename(folder)
    return folder


def _archive(release):
    git = subprocess.run(["git", "archive", release.commit], cwd=CHECKOUT, capture_output=True)
    if git.returncode:
        pytest.fail(
            f"release {release.version} is commit {release.commit}, which git cannot give. Fetch"
            f" the history, as with `git fetch --unshallow`. Git said: {git.stderr.decode()}",
            pytrace=False,
        )
    return git.stdout


def settings_of(installation):
    """The variables that make a process a part of an installation."""
    return {
        "TICKWHEEL_NAMESPACE": installation.namespace,
        "TICKWHEEL_DATABASE_URL": installation.postgres_url,
        "TICKWHEEL_NATS_URL": installation.nats_url,
        "TICKWHEEL_ALLOW_TARGETS": "127.0.0.0/8",
    }


def address_of(api):
    """The variables that lead a client to a node."""
    return {"TICKWHEEL_URL": api.url, "TICKWHEEL_API_KEY": api.key}


class Copy:
    """The Tickwheel in `folder`, with today's Python and libraries. `close` kills its processes."""

    def __init__(self, folder, home):
        self.folder, self.home = folder, home
        self.environment = clean_environment(home) | {"PYTHONPATH": str(folder)}
        self._started = []

    def _python(self, program):
        return [sys.executable, PROGRAMS / "launch.py", self.folder, program]

    async def run(self, program, *arguments, env=None):
        """Runs one of `programs/` to its end, and gives what it printed."""
        done = await asyncio.to_thread(
            subprocess.run,
            [*self._python(program), *arguments],
            cwd=self.home,
            env=self.environment | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def try_commands(self, *lines, env):
        """The exit code, stdout and stderr of each `tickwheel` command line."""
        return json.loads(await self.run("commands", *lines, env=env))

    async def commands(self, *lines, env):
        """What each command line printed. All must succeed."""
        results = await self.try_commands(*lines, env=env)
        assert [code for code, _, _ in results] == [0] * len(lines), results
        return [stdout.strip() for _, stdout, _ in results]

    def start(self, *arguments, env=None):
        """Starts a `tickwheel` command."""
        log = self.home / f"{self.folder.name}-{len(self._started)}.log"
        environment = self.environment | (env or {})
        command = Command([*self._python("cli"), *arguments], log, cwd=self.home, env=environment)
        self._started.append(command)
        return command

    async def start_node(self, env, roles="gateway,scheduler,webhooks"):
        node = self.start("serve", "--port", "0", "--roles", roles, env=env)
        node.url = (await printed(node, r"is ready at (\S+)"))[1]
        return node

    async def start_first_node(self, blank, **options):
        """Starts the first node of a blank installation, and points its API there."""
        env = settings_of(blank)
        node, (blank.key,) = await asyncio.gather(
            self.start_node(env, **options), self.commands("keys create --tenant acme", env=env)
        )
        blank.url = node.url
        return node

    async def start_worker(self, env, *flags):
        worker = self.start("worker", f"{PROGRAMS / 'tasks.py'}:worker", *flags, env=env)
        await printed(worker, "Ready for")
        return worker

    def close(self):
        for command in self._started:
            kill(command)
            print(f"{command.log.name}:\n{command.output}")


def kill(command):
    command.process.kill()
    command.wait()


async def printed(command, pattern):
    def match():
        assert command.process.poll() is None, command.output
        return re.search(pattern, command.output)

    return await eventually(match, 90)
