"""The worker, which runs users' functions as tasks."""

from .worker import Worker

__all__ = ["Worker"]
