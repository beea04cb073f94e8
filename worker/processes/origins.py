"""Notes which imports gave a worker a function, so that a child can repeat them and find it."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

MAIN = "__main__"
# What a child calls the script, as `multiprocessing` does, so that its guard stays shut.
MAIN_IN_CHILD = "__mp_main__"

# By the module whose import gave them and by their name. Lambdas and closures share names.
given: defaultdict[tuple[str, str], list[Callable[..., Any]]] = defaultdict(list)


class Origin(NamedTuple):
    function: Callable[..., Any]
    name: str
    imports: list[tuple[str, int]]  # the modules under way, outermost first, each with its line
    place: int  # in `given`


def origin_of(function: Callable[..., Any]) -> Origin:
    imports = imports_at(sys._getframe())
    name = getattr(inspect.unwrap(function), "__qualname__", type(function).__qualname__)
    namesakes = given[imports[-1][0], name] if imports else []
    namesakes.append(function)
    return Origin(function, name, imports, len(namesakes) - 1)


def imports_at(frame: FrameType | None) -> list[tuple[str, int]]:
    found = []
    while frame:
        name = str(frame.f_globals.get("__name__"))
        is_modules = frame.f_globals is getattr(sys.modules.get(name), "__dict__", None)
        if frame.f_code.co_name == "<module>" and is_modules:
            found.append((MAIN if name == MAIN_IN_CHILD else name, frame.f_lineno))
        frame = frame.f_back
    return found[::-1]
