"""What a child needs in order to run a worker's tasks."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...domain.problems import Invalid
from ..hooks import Hooks, Kind
from .addresses import GUARD, Address, Finder, follow
from .origins import Origin, origin_of
from .sizes import parse_size

in_child = False


class InProcess(NamedTuple):
    """What `process=True` and `max_memory` say of a task."""

    origin: Origin
    max_memory: int | None


def in_process(function: Callable[..., Any], options: Mapping[str, object]) -> InProcess | None:
    process, size = options.get("process", False), options.get("max_memory")
    if not isinstance(process, bool):
        raise Invalid(f"process: expected True or False, not {process!r}")
    limit = None if size is None else parse_size(size, "max_memory")
    if limit and not process:
        raise Invalid("max_memory: only a process can be held to a limit, so add `process=True`")
    return InProcess(origin_of(function), limit) if process else None


@dataclass(frozen=True)
class Addresses:
    tasks: dict[str, Address]
    hooks: list[tuple[Kind, Address]]

    def load(self) -> tuple[dict[str, Callable[..., Any]], Hooks]:
        functions = {name: follow(address) for name, address in self.tasks.items()}
        hooks = Hooks()
        for kind, address in self.hooks:
            hooks.add(kind, follow(address))
        return functions, hooks


@dataclass(frozen=True)
class Loader:
    """For a worker whose modules cannot simply be imported, as before Django is set up."""

    target: str  # `module:function`, which gives the worker with its tasks and hooks
    tasks: list[str]

    def load(self) -> tuple[dict[str, Callable[..., Any]], Hooks]:
        worker = pkgutil.resolve_name(self.target)()
        if missing := [name for name in self.tasks if name not in worker._offers]:
            raise Invalid(
                f"a child process does not find the task `{missing[0]}`: "
                "define it at the top level of a module of tasks"
            )
        return {name: worker._offers[name].function for name in self.tasks}, worker._hooks


Plan = Addresses | Loader


def plan_of(tasks: Mapping[str, InProcess | None], hooks: Hooks, loader: str | None) -> Plan | None:
    """None if no task needs a child. Raises for what a child could not find."""
    origins = {name: task.origin for name, task in tasks.items() if task}
    if not origins:
        return None
    if sys.platform == "win32":
        raise Invalid(
            f"the task `{min(origins)}` has `process=True`, which does not run on Windows: run the "
            "worker under WSL or in a container, or leave the task out with `--tasks`"
        )
    if loader:
        return Loader(loader, list(origins))
    find = Finder().address_of
    return Addresses(
        {name: find(origin, f"the task `{name}`") for name, origin in origins.items()},
        [(kind, find(origin, f"an `{kind}` hook")) for kind, origin in hooks.origins],
    )


def refuse_in_child() -> None:
    """Each child would start a worker, which starts children."""
    if in_child:
        raise Invalid(f"a task's child process cannot run a worker: start it under {GUARD}")
