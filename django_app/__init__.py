"""Tickwheel as a Django app. It installs as `tickwheel.django`.

Nothing here reads Django's settings until it is used, so it can be imported at any time.
"""

from .clients import async_client, client
from .project import load_worker, worker

__all__ = ["async_client", "client", "load_worker", "worker"]
