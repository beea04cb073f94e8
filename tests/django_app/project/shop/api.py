"""Tasks of Django's own API, whichever the project has."""

import asyncio
import sys
import time
from importlib import import_module
from pathlib import Path

from django.conf import settings

from shop.tasks.database import ask
from tickwheel import Fail

API = "django_tasks" if "django_tasks" in settings.INSTALLED_APPS else "django.tasks"
tasks, signals, exceptions = (import_module(API + end) for end in ("", ".signals", ".exceptions"))
task = tasks.task


class OutOfStockError(Exception):
    pass


@task(priority=7)
def echo(*args, **kwargs):
    return [args, kwargs]


@task(takes_context=True)
async def introduce(context, word):
    await asyncio.sleep(0)
    result = context.task_result
    return [word, context.attempt, result.id, result.status, result.task.priority]


@task
def misbehave(how):
    if how == "raise":
        raise OutOfStockError("no socks")
    if how == "fail":
        raise Fail("no use")
    if how == "exit":
        sys.exit(3)
    return {"long": "x" * 20_000, "set": {1}, "nan": float("nan")}[how]


@task(backend="patient", takes_context=True)
def third_time(context):
    if context.attempt < 3:
        raise KeyError(context.attempt)
    return ask()["backend"]


@task(backend="hasty")
async def hang():
    await asyncio.Event().wait()


@task
def wait_for(path):
    while not Path(path).exists():
        time.sleep(0.02)


@task(backend="immediate")
def elsewhere():
    return "here"


def no_task():
    Path("called").touch()


def note(signal, sender, task_result, **_):
    name = next(name for name, value in vars(signals).items() if value is signal)
    with Path(f"signals-{task_result.id}").open("a") as file:
        print(name, task_result.status, file=file)
    if task_result.args == ["spoil"] and name != "task_enqueued":
        raise RuntimeError("a receiver's bug")


for each in (signals.task_enqueued, signals.task_started, signals.task_finished):
    each.connect(note)
