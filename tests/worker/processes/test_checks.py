"""What is refused before any child starts, and what becomes of an exception on its way."""

import pickle
import subprocess
import sys
import traceback
from dataclasses import dataclass

import pytest

from tests.support import process_tasks as tasks
from tickwheel import Worker
from tickwheel.domain.problems import Invalid
from tickwheel.worker.processes.errors import copy_of, error_of
from tickwheel.worker.processes.sizes import parse_size

NATS = "nats://127.0.0.1:9"


@pytest.mark.parametrize(
    ("size", "count"),
    [(5_000_000, 5_000_000), ("512MB", 512e6), ("1 GiB", 2**30), ("1.5gb", 1.5e9), ("2MI", 2**21)],
)
def test_sizes(size, count):
    assert parse_size(size, "max_memory") == count


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_memory": "1GB"}, "add `process=True`"),
        ({"process": "yes"}, "True or False"),
        *(({"process": True, "max_memory": size}, "give a unit") for size in (0, 512, "512")),
        *(
            ({"process": True, "max_memory": size}, "expected bytes or a size")
            for size in (-1, True, "", "lots", "1GBs", float("inf"), [1])
        ),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(Invalid, match=words):
        Worker().task(**options)(tasks.wait)


def test_a_closure_is_refused_only_if_a_child_needs_it(monkeypatch):
    class LikeCffi:
        __slots__, __class__ = (), type(sys)

    monkeypatch.setitem(sys.modules, "pretends", LikeCffi())  # the search looks at every module
    worker = Worker(NATS)
    worker.task("thread")(lambda: None)
    worker.on_startup(lambda: None)
    worker.check()
    worker.task(process=True)(tasks.wait)
    with pytest.raises(Invalid, match=r"an `on_startup` hook .* top level of a module"):
        worker.check()
    worker.task("closure", process=True)(lambda: None)
    with pytest.raises(Invalid, match=r"the task `closure` .* top level of a module"):
        worker.check()


def test_windows_is_refused(monkeypatch):
    worker = Worker(NATS)
    worker.task(process=True)(tasks.wait)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(Invalid, match="does not run on Windows"):
            worker.check()


@pytest.mark.parametrize(
    ("guard", "words"), [("True", "under"), ("__name__ == '__main__'", "outside")]
)
def test_a_script_that_a_child_cannot_repeat_is_refused(tmp_path, guard, words):
    (tmp_path / "script.py").write_text(f"""
from tickwheel import Worker
worker = Worker("{NATS}")
if {guard}:
    @worker.task(process=True)
    def report(): ...
    worker.check()
""")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert f'{words} `if __name__ == "__main__":`' in done.stderr


@dataclass(frozen=True)
class Frozen(Exception):
    code: int


def local_error():
    class Local(ValueError):
        def __str__(self):
            return "mine"

    return Local()


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "No such file", "a.txt"),
        subprocess.CalledProcessError(1, ["ls"]),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        ExceptionGroup("both", [KeyError("a"), ExceptionGroup("inner", [tasks.Declined(card=1)])]),
        KeyError(object()),
        Frozen(3),
        local_error(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_copy_of_an_exception_reads_the_same(error):
    copy = error_of(pickle.loads(pickle.dumps(copy_of(error, None, set()))))
    assert traceback.format_exception(copy) == traceback.format_exception(error)
    assert isinstance(copy, ValueError if "Local" in repr(error) else type(error))
