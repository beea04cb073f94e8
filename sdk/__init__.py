"""Tickwheel, a distributed job scheduler.

Each name is imported when it is first used, so that a program pays only for what it needs.
This folder installs as `tickwheel` itself, so it alone imports the others by their full names.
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
    "AsyncClient": "client.async_client",
    "Client": "client.blocking_client",
    "Context": "worker.context",
    "Fail": "worker.steering",
    "Job": "client.answers",
    "JobFields": "client.arguments",
    "Retry": "worker.steering",
    "Run": "client.answers",
    "TickwheelError": "client.errors",
    "Worker": "worker.worker",
}

if TYPE_CHECKING:
    from tickwheel.client.answers import Job, Run
    from tickwheel.client.arguments import JobFields
    from tickwheel.client.async_client import AsyncClient
    from tickwheel.client.blocking_client import Client
    from tickwheel.client.errors import TickwheelError
    from tickwheel.worker.context import Context
    from tickwheel.worker.steering import Fail, Retry
    from tickwheel.worker.worker import Worker
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tickwheel' has no attribute {name!r}")
        return getattr(import_module(f"tickwheel.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
