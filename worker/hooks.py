"""The functions that a worker calls at its start, at its end and around each run."""

import inspect
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, field
from typing import Any

from ..domain.problems import Invalid
from .context import Context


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


def check_takes(hook: Callable[..., object], *arguments: str) -> None:
    signature = inspect.signature(hook)
    try:
        signature.bind(*arguments)
    except TypeError:
        name = getattr(hook, "__qualname__", repr(hook))
        raise Invalid(
            f"the hook `{name}` takes {signature}, but is called with ({', '.join(arguments)})"
        ) from None
