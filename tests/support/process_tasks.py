"""Tasks and hooks for child processes, which note what they do in the current folder."""

import asyncio
import ctypes
import logging
import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tickwheel import Context, Fail, Retry, Snooze

log = logging.getLogger("shop")
kept = []
FIELDS = "task tenant job_id fire_id attempt is_last_attempt fence worker_id trace_id cancelled"


def note(what, pid=None):
    with Path("notes").open("a") as file:
        print(what, pid or os.getpid(), file=file)


def noted(what):
    lines = Path("notes").read_text().splitlines() if Path("notes").exists() else []
    return [int(pid) for name, pid in map(str.split, lines) if name == what]


def open_pool():
    kept.append("pool")
    exec(Path("mishap").read_text() if Path("mishap").exists() else "")
    note("opened")


async def close_pool():
    note("closed")


def plain_hook(ctx):
    log.info("plain hook")
    yield


async def async_hook(ctx):
    log.info("async hook")
    yield


@dataclass
class Order:
    number: int


class Busy(Retry):
    after, code = 0, "busy"


class Declined(Exception):
    def __init__(self, *, card):
        super().__init__(f"card {card}")


def describe(order: Order, ctx: Context):
    log.info("order %s", order, extra={"lock": asyncio.Lock()})
    log.debug("hidden")
    for step in range(1001):
        ctx.progress(step / 1000, f"step {step}")
    seen = {name: getattr(ctx, name) for name in FIELDS.split()}
    return seen | {"pid": os.getpid(), "kept": kept, "late": ctx.started_at >= ctx.scheduled_for}


async def adescribe(order: Order, ctx: Context):
    return describe(order, ctx)


def steer(ctx):
    raise [Busy(), Snooze(0), SystemExit(3), Fail("no", code="mine")][ctx.attempt - 1]


def decline():
    try:
        {}["card"]
    except KeyError as error:
        raise Declined(card=7) from error


def execute(code, ctx):
    """Only the first attempt runs the code. A later one tells what is left of it."""
    if ctx.attempt > 1:
        return [pid for pid in noted("began") + noted("program") if lives(pid)]
    log.info("last words")
    ctx.progress(0.5)
    note("began")
    exec(code)
    return os.getpid()


async def wait():
    await asyncio.Event().wait()


def neighbour():
    note("neighbour")
    while not Path("release").exists():
        time.sleep(0.02)


def start_program(**options):
    note("program", subprocess.Popen(["sleep", "100"], **options).pid)


def hold_gil():
    note("holding")
    ctypes.PyDLL(None).sleep(100)


def be_killed():
    os.kill(os.getpid(), signal.SIGKILL)


def fill(megabytes):
    return b"x" * megabytes * 1000**2


def lives(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
