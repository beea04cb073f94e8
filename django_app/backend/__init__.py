"""A backend for Django's Tasks API. Each queue is one Tickwheel task, and each call one job."""

from .backend import TickwheelBackend

__all__ = ["TickwheelBackend"]
