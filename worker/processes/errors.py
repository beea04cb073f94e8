"""Copies an exception, with its traceback and causes, from a child into the worker.

A pickle would lose the traceback, fail for many classes, and import modules into the worker.
"""

import sys
import traceback
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice
from types import TracebackType
from typing import Any, NamedTuple
from uuid import UUID

from .origins import MAIN, MAIN_IN_CHILD

SCALARS = (type(None), bool, int, float, Decimal, UUID, date, timedelta)
# What a child sends must not fill the worker's memory.
LONGEST_TEXT = 256 * 1024
_MOST_ITEMS = 1000
_MOST_ERRORS = 50
_DEEPEST = 5

_GET_FRAME = compile("frame()", "", "eval")


class Copy(NamedTuple):
    classes: list[tuple[str, str]]  # its own and its bases, each by module and name
    text: str
    arguments: tuple[object, ...]
    attributes: dict[str, object]
    frames: list[tuple[str, str, str, int]]  # module, file, function, line
    cause: "Copy | None"
    is_explicit: bool  # raised `from` its cause
    members: "list[Copy]"  # of a group


def plain(value: Any, depth: int = _DEEPEST) -> Any:
    """Plain data as it is, and anything else as its text."""
    if type(value) in SCALARS:
        return value
    if depth and type(value) is dict:
        items = islice(value.copy().items(), _MOST_ITEMS)
        return {plain(key, 0): plain(item, depth - 1) for key, item in items}
    if depth and type(value) in (list, tuple):
        return type(value)(plain(item, depth - 1) for item in value[:_MOST_ITEMS])
    try:
        text = str.__str__(str(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]} … {text[-half:]}"


def copy_of(error: BaseException, entry: TracebackType | None, seen: set[int]) -> Copy:
    seen.add(id(error))

    def linked(other: BaseException | None) -> Copy | None:
        if other is None or id(other) in seen or len(seen) >= _MOST_ERRORS:
            return None
        return copy_of(other, other.__traceback__, seen)

    is_explicit = error.__suppress_context__
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return Copy(
        [(_outside(kind.__module__), kind.__qualname__) for kind in type(error).__mro__],
        plain(error),
        plain(error.args),
        plain(vars(error)),
        [
            (_outside(f.f_globals.get("__name__")), f.f_code.co_filename, f.f_code.co_name, line)
            for f, line in traceback.walk_tb(entry)
        ],
        linked(error.__cause__ if is_explicit else error.__context__),
        is_explicit,
        [copy for member in members if (copy := linked(member))],
    )


def error_of(copy: Copy) -> BaseException:
    error = _instance(copy)
    cause = copy.cause and error_of(copy.cause)
    # A frozen dataclass refuses attributes.
    object.__setattr__(error, "__cause__" if copy.is_explicit else "__context__", cause)
    entry = None
    for module, file, function, line in reversed(copy.frames):
        line = max(line or 0, 0)
        code = _GET_FRAME.replace(co_filename=file, co_name=function, co_firstlineno=line)
        frame = eval(code, {"__name__": module, "frame": sys._getframe}, {})
        entry = TracebackType(entry, frame, -1, line)
    return error.with_traceback(entry)


def _instance(copy: Copy) -> BaseException:
    """Of the class itself if that gives the same text, and otherwise of a namesake."""
    module, name = copy.classes[0]
    members = [error_of(member) for member in copy.members]
    arguments = (str(copy.arguments[0]), members) if members and copy.arguments else copy.arguments
    namesake = {"__module__": module, "__qualname__": name, "__str__": lambda _: copy.text}
    for place, (home, path) in enumerate(copy.classes):
        # Any step may fail for a class that the worker lacks, or that needs its constructor.
        with suppress(Exception):
            kind: Any = sys.modules[home]
            for part in path.split("."):
                kind = vars(kind)[part]
            if issubclass(kind, SyntaxError):  # it is shown by fields that are not copied
                continue
            for is_own in (True, False) if place == 0 else (False,):
                made: Any = kind if is_own else type(name.rpartition(".")[2], (kind,), namesake)
                error: BaseException = made.__new__(made, *arguments)
                vars(error).update(copy.attributes)
                with suppress(Exception):
                    if str(error) == copy.text:
                        return error
    return Exception(copy.text)


def _outside(module: object) -> str:
    return MAIN if module == MAIN_IN_CHILD else str(module)
