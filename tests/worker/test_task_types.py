"""What mypy and pyright accept, refuse and infer for each form of task function."""

import json
import re
import subprocess
import sys
from itertools import product

import pytest

from tests.support.processes import clean_environment
from tests.support.typescript import node_modules

HEAD = """\
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, assert_type
import tickwheel
from sqlalchemy.orm import Session
from tickwheel import Client, Context, Handle, Worker

@dataclass
class Receipt:
    order: int

worker, context, one = Worker(client=Client()), Context(...), Receipt(7)  # refused

session = Session()
tickwheel.testing.fake(worker).advance("1mo")

@worker.task(cron="@daily", timezone="UTC", process=True, max_memory="1GB", keep_log=True)
def nightly() -> None: ...

nightly.enqueue(tx=5)  # refused

@worker.task(max_retry=3)  # refused
def misspelt() -> None: ...

@worker.task(priority="high")  # refused
def mistyped() -> None: ...

@worker.task
def anything(payload: Any, ctx: Context) -> list[Receipt]: return []

anything.enqueue(5).result()[0].order
anything.enqueue({"a": 1}, after=[anything.enqueue(5), "name"])
Client().cancel(anything.enqueue(5))
plain: Callable[[int, Context], list[Receipt]] = anything
name: str = anything.__name__ + anything.__qualname__

@worker.task
def untold(payload: dict[str, Any]) -> Any: ...

print(untold({}).order, untold.enqueue({}).result().order)
untold.enqueue(7)  # refused

@worker.task("second")
@worker.task("first")
async def twice(receipt: Receipt | None) -> dict[str, Any]: return {}

assert_type(twice.enqueue(None).result(), dict[str, Any])
twice.enqueue(7)  # refused

@worker.task
def passes_on(receipt: Receipt) -> Awaitable[dict[str, Any]]: return twice(receipt)

assert_type(passes_on.enqueue(one).result(), dict[str, Any])
"""

# The parameters, and the arguments of a direct call.
WITH_PAYLOAD = {
    "receipt: Receipt": "receipt=one",
    "receipt: Receipt, ctx: Context": "one, ctx=context",
    "receipt: Receipt, run: Context, /": "one, context",
    "ctx: Context, receipt: Receipt": "context, receipt=one",
    "receipt: Receipt, *, ctx: Context": "one, ctx=context",
    "receipt: Receipt, ctx: Context, *, copies: int = 1": "one, context, copies=2",
    "*, payload: Receipt": "payload=one",
    "*, payload: Receipt, ctx: Context": "payload=one, ctx=context",
    "run: Context, *, payload: Receipt": "context, payload=one",
    "receipt: Receipt, ctx: Any": "one, context",
    "ctx: Any, receipt: Receipt": "context, one",
}
WITH_DEFAULT = {"receipt: Receipt = one": "", "ctx: Context, receipt: Receipt = one": "context"}
WITHOUT = {"": "", "ctx: Context": "ctx=context", "*, ctx: Context": "ctx=context"}
DECORATORS = ["@worker.task", '@worker.task("name", max_retries=3, timeout="30s")']


def lines_of_program():
    yield from HEAD.splitlines()
    forms = product((WITH_PAYLOAD | WITH_DEFAULT | WITHOUT).items(), DECORATORS, (False, True))
    for number, ((parameters, arguments), decorator, is_async) in enumerate(forms):
        task = f"task{number}"
        yield decorator
        yield f"{'async ' * is_async}def {task}({parameters}) -> str: return ''"
        yield f"async def use{number}() -> None:"
        yield f"    assert_type({'await ' * is_async}{task}({arguments}), str)"
        payload = "" if parameters in WITHOUT else "one, "
        yield f"    assert_type({task}.enqueue({payload}delay='5m').result(timeout=30), str)"
        yield f"    assert_type(await (await {task}.aenqueue({payload})).aresult(), str)"
        yield f"    assert_type({task}.put('name', {payload}cron='@daily'), Handle[str])"
        yield f"    {task}.enqueue({payload}dealy='5m')  # refused"
        yield f"    {task}.enqueue(7)  # refused"
        yield f"    {task}.enqueue(7, tx=session)  # refused"
        yield f"    {task}.enqueue({payload}tx=session).result()  # refused"
        yield f"    assert_type(await {task}.aenqueue({payload}tx='default'), None)"
        yield f"    await {task}.aenqueue(7)  # refused"
        yield f"    {task}.put('name', 7)  # refused"
        yield f"    {task}.enqueue_many([7])  # refused"
        yield f"    {task}.enqueue(){'  # refused' * (parameters in WITH_PAYLOAD)}"
        if payload:
            yield f"    assert_type({task}.enqueue_many([one], priority=1), list[Handle[str]])"
            yield f"    {task}.enqueue_many([one], tx=session)"


def output_of(folder, *command):
    env = clean_environment(folder)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=170)
    assert done.stdout, done.stderr
    return done.stdout


def mypy(folder):
    output = output_of(folder, sys.executable, "-m", "mypy", "--strict", "program.py")
    return {int(n): what for n, what in re.findall(r"^program.py:(\d+): error: (.*)", output, re.M)}


def pyright(folder):
    program = node_modules() / ".bin/pyright"
    output = output_of(folder, program, "--pythonpath", sys.executable, "--outputjson", ".")
    found = json.loads(output)["generalDiagnostics"]
    return {d["range"]["start"]["line"] + 1: d["message"] for d in found}


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_it_refuses_exactly_the_mistakes(checker, tmp_path):
    lines = list(lines_of_program())
    (tmp_path / "program.py").write_text("\n".join(lines))

    errors = checker(tmp_path)

    assert [
        (line, errors.get(number, "accepted"))
        for number, line in enumerate(lines, 1)
        if (number in errors) != line.endswith("# refused")
    ] == []
