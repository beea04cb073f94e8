"""`tickwheel worker` on a module of tasks that misbehave."""

import os
import signal
import socket
import subprocess
from contextlib import suppress

from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL

TASKS = """
import asyncio, ctypes, os, socket, subprocess, time
from tickwheel import Worker

worker = Worker()
kept = []

def note(what):
    with open("notes", "a") as file:
        print(what, os.getpid(), file=file)

@worker.on_startup
def bind():
    kept.append(socket.create_server(("127.0.0.1", int(os.environ["PORT"]))))

@worker.on_shutdown
def tidy():
    time.sleep(float(os.environ.get("TICKWHEEL_TIDYING", 0)))
    note("tidied")
    exec(os.environ.get("TICKWHEEL_MISHAP", ""))

def begin(ctx, seconds):
    note(ctx.task)
    return seconds if ctx.attempt == 1 else 0

@worker.task
def gil(seconds: int, ctx):
    ctypes.PyDLL(None).sleep(begin(ctx, seconds))

@worker.task
async def async_gil(seconds: int, ctx):
    ctypes.PyDLL(None).sleep(begin(ctx, seconds))

@worker.task
async def loop(seconds: int, ctx):
    time.sleep(begin(ctx, seconds))

@worker.task
def thread(seconds: int, ctx):
    ctypes.CDLL(None).sleep(begin(ctx, seconds))

@worker.task
async def deaf(seconds: int, ctx):
    for _ in range(begin(ctx, seconds)):
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            pass

@worker.task
def program(seconds: int, ctx):
    subprocess.run(["sleep", str(begin(ctx, seconds))], check=True)

@worker.task
def quits(ctx):
    time.sleep(begin(ctx, 1))
    os._exit(0)

@worker.task
async def cancels_itself(ctx):
    asyncio.current_task().cancel()
    await asyncio.sleep(1)

@worker.task
def wrapped(seconds: int, ctx):
    try:
        program(seconds, ctx)
    except subprocess.CalledProcessError as error:
        raise RuntimeError("the export failed") from error

@worker.task
async def hiccups(ctx):
    note("hiccups")
    while ctx.attempt == 1:
        time.sleep(0.8)
        await asyncio.sleep(0.05)

@worker.task
async def neighbour(ctx):
    note("neighbour")
    while ctx.attempt == 1 and not os.path.exists("release"):
        await asyncio.sleep(0.05)
"""
SOON = {"backoff": {"initial": "10ms"}}


class Folder:
    """A user's folder with a `tasks.py`. What is started there is killed at the exit."""

    def __init__(self, folder, tasks):
        self.folder, self.processes = folder, []
        (folder / "tasks.py").write_text(tasks)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def launch(self, command, environment):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stderr=log, start_new_session=True
            )
        self.processes.append(process)
        return process

    @property
    def log(self):
        return (self.folder / "log").read_text()


class Site(Folder):
    def __init__(self, tw, folder):
        super().__init__(folder, TASKS)
        self.tw = tw
        (folder / "notes").touch()

    def start(self, *command, **settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = {"PORT": str(free.getsockname()[1])}
        settings = {"worker_lease": "3s", "stuck_grace": "1s"} | settings
        environment = self.tw.environment(**settings) | port
        return self.launch(command or [TICKWHEEL, "worker", "tasks"], environment)

    def pids(self, task):
        notes = map(str.split, (self.folder / "notes").read_text().splitlines())
        return [int(pid) for name, pid in notes if name == task]

    async def begun(self, task, **job):
        created = await self.tw.create(type=task, **SOON, **job)
        await eventually(lambda: self.pids(task))
        return created

    async def codes(self, job):
        await self.tw.finished(job)
        return [run["errorCode"] for run in await self.tw.runs(job)]
