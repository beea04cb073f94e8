"""Where a new process finds a function: worked out in the worker, and followed in its child."""

import ast
import importlib
import importlib.util
import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...domain.problems import Invalid
from .origins import MAIN, MAIN_IN_CHILD, Origin, given, imports_at

GUARD = '`if __name__ == "__main__":`'


class Module(NamedTuple):
    name: str
    file: str
    real_name: str | None  # which `python -m` was given, for example


class Address(NamedTuple):
    modules: list[Module]  # to import in this order; the last has the function
    name: str
    place: int | None  # in `given`; without one, `name` is an attribute of the module


class Finder:
    """Make it as the worker starts."""

    def __init__(self) -> None:
        self._guarded = _guarded_lines()
        main_thread = sys._current_frames().get(threading.main_thread().ident or 0)
        now = [line for name, line in imports_at(main_thread) if name == MAIN]
        # Otherwise the script would start the worker again in each child.
        self._can_repeat_main = bool(self._guarded) and self._guarded.issuperset(now)

    def address_of(self, origin: Origin, what: str) -> Address:
        repeated = [name for name, line in origin.imports if self._repeats(name, line)]
        if repeated and repeated[-1] == origin.imports[-1][0]:
            return Address([*map(_module, repeated)], origin.name, origin.place)
        # It was given to the worker by code that no import runs, such as a `main()`.
        function = origin.function
        owner: object = function
        method = ""
        if inspect.ismethod(function):
            owner, method = function.__self__, f".{function.__name__}"
        code = getattr(inspect.unwrap(function), "__code__", None)
        line = code.co_firstlineno if code and code.co_filename == _module(MAIN).file else 0
        home = str(getattr(owner, "__module__", None))
        for name in (home, *sys.modules.copy()):
            if self._repeats(name, line):
                for attribute, value in _globals(name).copy().items():
                    if value is owner:
                        return Address([_module(name)], attribute + method, None)
        advice = "define it at the top level of a module"
        if home == MAIN and not _module(MAIN).file:
            advice += " that is a file"
        elif home == MAIN and not self._can_repeat_main:
            advice += f", and start the worker under {GUARD}"
        elif home == MAIN:
            advice += f", outside {GUARD}"
        raise Invalid(
            f"{what} has to run in a child process, which cannot find `{origin.name}`: {advice}"
        )

    def _repeats(self, module: str, line: int) -> bool:
        """Whether a child that imports the module comes by this line."""
        if module == MAIN:
            return self._can_repeat_main and line not in self._guarded
        return module != MAIN_IN_CHILD and bool(_module(module).file)


def follow(address: Address) -> Callable[..., Any]:
    for module in address.modules:
        _import(module)
    home = address.modules[-1].name
    try:
        if address.place is None:
            found: Callable[..., Any] = pkgutil.resolve_name(f"{home}:{address.name}")
            return found
        return given[home, address.name][address.place]
    except (AttributeError, IndexError):
        raise Invalid(
            f"importing `{home}` did not give `{address.name}`, as it did in the worker: "
            "if the code has changed since, restart the worker"
        ) from None


def _import(module: Module) -> None:
    name = MAIN_IN_CHILD if module.name == MAIN else module.name
    if name in sys.modules and (module.name != MAIN or _module(name).file == module.file):
        return
    if module.name != MAIN and importlib.util.find_spec(name.partition(".")[0]):
        importlib.import_module(name)
        return
    # The script, or a module that the program has loaded by its path.
    real_name = module.real_name or name
    spec = importlib.util.spec_from_loader(real_name, SourceFileLoader(real_name, module.file))
    assert spec
    loaded = sys.modules[name] = sys.modules[module.name] = importlib.util.module_from_spec(spec)
    # What `multiprocessing` spawns finds the script by its spec, and without one by its path.
    loaded.__name__, loaded.__spec__ = name, spec if module.real_name else None
    exec(compile(Path(module.file).read_bytes(), module.file, "exec"), vars(loaded))


def _globals(name: str) -> dict[str, Any]:
    # Not `vars`, which makes a lazy module load. Nor `isinstance`, which cffi's libraries fool.
    module = sys.modules.get(name)
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _module(name: str) -> Module:
    fields = _globals(name)
    file = fields.get("__file__") or ""
    real_name = getattr(fields.get("__spec__"), "name", None)
    return Module(name, "" if file == "<stdin>" else file, real_name)


def _guarded_lines() -> set[int]:
    """Those of the script that depend on its `__name__`."""
    try:
        tree = ast.parse(Path(_module(MAIN).file).read_bytes())
    except (OSError, SyntaxError, ValueError):  # there is no script, or no source of it
        return set()
    return {
        line
        for node in ast.walk(tree)
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
        for line in range(node.lineno, (node.body[-1].end_lineno or 0) + 1)
    }
