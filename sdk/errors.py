"""The module that 0.1.0's tracebacks name. Import from `tickwheel` itself."""

from tickwheel.client.errors import TickwheelError

__all__ = ["TickwheelError"]
