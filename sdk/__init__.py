"""Tickwheel, a distributed job scheduler.

Each name is imported when it is first used, so that a program pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AsyncClient",
    "Client",
    "Context",
    "Fail",
    "Job",
    "JobFields",
    "Retry",
    "Run",
    "TickwheelError",
    "Worker",
]

_MODULES = {
    "AsyncClient": "async_client",
    "Client": "client",
    "Context": "context",
    "Fail": "steering",
    "Job": "answers",
    "JobFields": "arguments",
    "Retry": "steering",
    "Run": "answers",
    "TickwheelError": "errors",
    "Worker": "worker",
}

if TYPE_CHECKING:
    from tickwheel.answers import Job, Run
    from tickwheel.arguments import JobFields
    from tickwheel.async_client import AsyncClient
    from tickwheel.client import Client
    from tickwheel.context import Context
    from tickwheel.errors import TickwheelError
    from tickwheel.steering import Fail, Retry
    from tickwheel.worker import Worker
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tickwheel' has no attribute {name!r}")
        return getattr(import_module(f"tickwheel.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
