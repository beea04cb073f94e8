"""The module that 0.1.0's tracebacks name. Import from `tickwheel` itself."""

from tickwheel.worker.context import Context

__all__ = ["Context"]
