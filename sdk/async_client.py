"""The module that 0.1.0's tracebacks name. Import from `tickwheel` itself."""

from tickwheel.client.async_client import AsyncClient

__all__ = ["AsyncClient"]
