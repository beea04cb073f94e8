"""The module that 0.1.0's tracebacks name. Import from `tickwheel` itself."""

from tickwheel.worker.steering import Fail, Retry

__all__ = ["Fail", "Retry"]
