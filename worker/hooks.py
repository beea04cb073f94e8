"""The functions that a worker calls at its start, at its end and around each run."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, field
from typing import Any, Literal

from ..domain.problems import Invalid
from .context import Context
from .processes.origins import Origin, origin_of

Kind = Literal["on_startup", "on_shutdown", "around_run"]


@dataclass
class Hooks:
    startup: list[Callable[[], object]] = field(default_factory=list)
    shutdown: list[Callable[[], object]] = field(default_factory=list)
    around_async: list[Callable[[Context], AbstractAsyncContextManager[Any]]] = field(
        default_factory=list
    )
    around_plain: list[Callable[[Context], AbstractContextManager[Any]]] = field(
        default_factory=list
    )
    origins: list[tuple[Kind, Origin]] = field(default_factory=list)  # for child processes

    def add(self, kind: Kind, hook: Callable[..., Any]) -> None:
        if kind == "around_run":
            self.add_around(hook)
        else:
            check_takes(hook)
            (self.startup if kind == "on_startup" else self.shutdown).append(hook)
        self.origins.append((kind, origin_of(hook)))

    def add_around(self, hook: Callable[[Context], Any]) -> None:
        generator = inspect.unwrap(hook)  # it may carry `@contextmanager` already
        if inspect.isasyncgenfunction(generator):
            is_bare = inspect.isasyncgenfunction(hook)
            self.around_async.append(asynccontextmanager(hook) if is_bare else hook)
        elif inspect.isgeneratorfunction(generator):
            is_bare = inspect.isgeneratorfunction(hook)
            self.around_plain.append(contextmanager(hook) if is_bare else hook)
        else:
            raise Invalid(
                "an `around_run` hook must `yield` once, at the point where the task runs"
            )
        check_takes(hook, "ctx")


async def call_hook(hook: Callable[[], object]) -> None:
    """A plain hook gets a thread, since libraries such as Django refuse to block an event loop."""
    result = hook() if inspect.iscoroutinefunction(hook) else await asyncio.to_thread(hook)
    if inspect.isawaitable(result):
        await result


def check_takes(hook: Callable[..., object], *arguments: str) -> None:
    signature = inspect.signature(hook)
    try:
        signature.bind(*arguments)
    except TypeError:
        name = getattr(hook, "__qualname__", repr(hook))
        raise Invalid(
            f"the hook `{name}` takes {signature}, but is called with ({', '.join(arguments)})"
        ) from None
