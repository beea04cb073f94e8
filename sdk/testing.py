"""Runs a task in a test, with no server."""

from tickwheel.worker.testing import run_task

__all__ = ["run_task"]
