"""Finds the Worker that a command line names as MODULE:ATTR."""

import difflib
import importlib
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from ..domain.problems import Invalid, Problem, quoted
from ..worker.worker import Worker


class WrongTarget(Invalid):
    """The command line is to blame, and not the code that it names."""


def load_worker(target: str) -> Worker:
    found = _find(target)
    found._prepare()
    return found


def _find(target: str) -> Worker:
    # The colon of a drive, as in `C:\app\tasks.py:worker`, belongs to the location.
    parts = re.split(r":(?![\\/])", target, maxsplit=1)
    location, name = parts[0].strip(), "".join(parts[1:]).strip()
    module = _import(location)
    workers = {key: value for key, value in vars(module).items() if isinstance(value, Worker)}
    if not name and len(set(workers.values())) == 1:
        return workers.popitem()[1]
    found: object = module
    for attribute in name.split("."):
        found = getattr(found, attribute, None)
    if isinstance(found, Worker):
        return found
    if not workers:
        raise WrongTarget(
            f"{module.__file__ or location} has no Worker: add `worker = Worker()` to it"
        )
    choices = " or ".join(f"`{location}:{key}`" for key in workers)
    raise WrongTarget(f"{quoted(target)} names no Worker: use {choices}")


def _import(location: str) -> ModuleType:
    """Takes a module's name, or the path of its file."""
    directory, path = Path.cwd(), Path(location.removesuffix(".py"))
    sys.path.insert(0, str(directory))
    name = ".".join(path.parts)
    if path.is_absolute() or ".." in path.parts:
        directory, name = path.parent.resolve(), path.name
        sys.path.insert(0, str(directory))
    if not all(name.split(".")):
        raise WrongTarget(f"{quoted(location)} is no module name: give one as in `tasks:worker`")
    try:
        return importlib.import_module(name)
    except Problem:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            near = difflib.get_close_matches(
                name, [file.stem for file in directory.glob("*.py")], 1
            )
            advice = f"did you mean `{near[0]}`?" if near else "run this from your project's folder"
            raise WrongTarget(
                f"no module {quoted(name)} is in {directory} or installed: {advice}"
            ) from None
        _show_import_error(error)
        raise Invalid(f"importing {quoted(name)} failed, as shown above") from None


def _show_import_error(error: Exception) -> None:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack[1:] if "importlib" not in frame.filename]
    report.print()
