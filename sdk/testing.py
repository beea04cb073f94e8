"""Runs tasks and jobs in a test, with no server."""

from tickwheel.worker.fake.fake import Fake, fake
from tickwheel.worker.testing import run_task

__all__ = ["Fake", "fake", "run_task"]
