"""The pytest fixtures. Every pytest run loads this module, so it imports nothing of Tickwheel."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tickwheel import Worker
    from tickwheel.testing import Fake


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("tickwheel_worker", "MODULE:ATTR of the worker that `tickwheel_jobs` fakes")


@pytest.fixture
def tickwheel_worker(pytestconfig: pytest.Config) -> object:
    """The worker that the ini option of this name points to. Override it to choose in code."""
    if not (name := pytestconfig.getini("tickwheel_worker")):
        pytest.fail(
            'set `tickwheel_worker = "shop.tasks:worker"` among pytest\'s ini options,'
            " or write a fixture `tickwheel_worker` that gives the worker",
            pytrace=False,
        )
    return resolve_name(name)


@pytest.fixture
def tickwheel_jobs(tickwheel_worker: "Worker") -> Iterator["Fake"]:
    """`tickwheel.testing.fake(worker)`, active for the test."""
    from tickwheel.testing import fake

    with fake(tickwheel_worker) as jobs:
        yield jobs
