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
    "Handle",
    "Hold",
    "Job",
    "JobFailed",
    "JobFields",
    "Limit",
    "PerKey",
    "Progress",
    "Retry",
    "Run",
    "Snooze",
    "TaskInfo",
    "TickwheelError",
    "Waiting",
    "Worker",
    "create_outbox",
    "outbox_table",
]

_MODULES = {
    "AsyncClient": "client.async_client",
    "Client": "client.blocking_client",
    "Context": "worker.context",
    "Fail": "worker.steering",
    "Handle": "client.handles",
    "Hold": "domain.models",
    "Job": "client.answers",
    "JobFailed": "client.errors",
    "JobFields": "client.arguments",
    "Limit": "domain.models",
    "PerKey": "domain.models",
    "Progress": "domain.models",
    "Retry": "worker.steering",
    "Run": "client.answers",
    "Snooze": "worker.steering",
    "TaskInfo": "domain.models",
    "TickwheelError": "client.errors",
    "Waiting": "domain.models",
    "Worker": "worker.worker",
    "create_outbox": "client.outbox.schema",
    "outbox_table": "client.outbox.schema",
}

if TYPE_CHECKING:
    from tickwheel import testing as testing
    from tickwheel.client.answers import Job, Run
    from tickwheel.client.arguments import JobFields
    from tickwheel.client.async_client import AsyncClient
    from tickwheel.client.blocking_client import Client
    from tickwheel.client.errors import JobFailed, TickwheelError
    from tickwheel.client.handles import Handle
    from tickwheel.client.outbox.schema import create_outbox, outbox_table
    from tickwheel.domain.models import Hold, Limit, PerKey, Progress, TaskInfo, Waiting
    from tickwheel.worker.context import Context
    from tickwheel.worker.steering import Fail, Retry, Snooze
    from tickwheel.worker.worker import Worker
else:

    def __getattr__(name: str) -> object:
        if name == "testing":
            return import_module("tickwheel.testing")
        if name not in _MODULES:
            raise AttributeError(f"module 'tickwheel' has no attribute {name!r}")
        return getattr(import_module(f"tickwheel.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
