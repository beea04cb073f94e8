"""Tickwheel, a distributed job scheduler.

Each name is imported when it is first used, so that a program pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Context", "Fail", "Retry", "Worker"]

_MODULES = {
    "Context": "context",
    "Fail": "steering",
    "Retry": "steering",
    "Worker": "worker",
}

if TYPE_CHECKING:
    from tickwheel.context import Context
    from tickwheel.steering import Fail, Retry
    from tickwheel.worker import Worker
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tickwheel' has no attribute {name!r}")
        return getattr(import_module(f"tickwheel.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
