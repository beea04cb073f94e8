"""Gives a task's function the methods that make its jobs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ..client.enqueuing import Clients, Enqueuer
from .functions import result_decoder

_METHODS = ("enqueue", "aenqueue", "enqueue_many", "put")


def add_methods(
    function: Callable[..., Any], task: str, defaults: Mapping[str, Any], clients: Clients
) -> None:
    """Leaves alone what `function` has already, whether its own or from an earlier name."""
    enqueuer = Enqueuer(task, defaults, clients, partial(result_decoder, function))
    for name in _METHODS:
        present = getattr(function, name, None)
        # `functools.wraps` copies those of the function that it wraps, which is another task.
        copied = present is getattr(getattr(function, "__wrapped__", None), name, None)
        if present is None or (copied and isinstance(getattr(present, "__self__", None), Enqueuer)):
            with suppress(AttributeError, TypeError, ValueError):  # it takes no attributes
                setattr(function, name, getattr(enqueuer, name))
