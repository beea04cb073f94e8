import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from asyncpg import connect
from psycopg.conninfo import conninfo_to_dict

from tests.support.installation import eventually
from tests.support.processes import Command, clean_environment

PROJECT = Path(__file__).with_name("project")


class Project:
    """The project in project/, used from another folder and with no `TICKWHEEL_*` variable."""

    def __init__(self, folder):
        self.folder, self.python, self.started = folder, sys.executable, []
        self.env = clean_environment(folder)
        self.settings = {"TICKWHEEL": {}}

    def join(self, tw, **more):
        self.settings["TICKWHEEL"] = more | {
            "URL": tw.url,
            "API_KEY": tw.key,
            "NATS_URL": tw.nats_url,
            "NAMESPACE": tw.namespace,
        }

    def _options(self):
        return {"cwd": self.folder, "env": self.env | {"SHOP": json.dumps(self.settings)}}

    async def run(self, *arguments, status=0):
        done = await asyncio.to_thread(
            subprocess.run,
            [self.python, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=150,
            **self._options(),
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    async def manage(self, *arguments, status=0):
        return await self.run(PROJECT / "manage.py", *arguments, status=status)

    async def start(self, *arguments):
        worker = Command([self.python, *arguments], self.folder / "log", **self._options())
        self.started.append(worker)
        await eventually(lambda: "Ready" in worker.output or worker.process.poll() is not None, 90)
        assert worker.process.poll() is None, worker.output
        return worker

    async def start_worker(self, *flags):
        return await self.start(PROJECT / "manage.py", "tickwheel_worker", *flags)

    def on_the_path(self):
        self.env["PYTHONPATH"] = f"{PROJECT}:{PROJECT / 'conf'}"


@pytest.fixture
async def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for worker in project.started:
        assert await asyncio.to_thread(worker.stop) == 0, worker.output


@pytest.fixture
async def admin(tw):
    """A connection to Postgres, which has a database with the name of the namespace."""
    connection = await connect(tw.postgres_url)
    await connection.execute(f"CREATE DATABASE {tw.namespace}")
    yield connection
    await connection.execute(f"DROP DATABASE {tw.namespace} WITH (FORCE)")
    await connection.close()


@pytest.fixture
def database(tw, admin, project):
    """Puts the project on that database, and gives its entry in DATABASES."""
    options = conninfo_to_dict(tw.postgres_url)
    del options["dbname"]
    entry = {"ENGINE": "django.db.backends.postgresql", "NAME": tw.namespace, "OPTIONS": options}
    project.settings["DATABASES"] = {"default": entry}
    return entry
