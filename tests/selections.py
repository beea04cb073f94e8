"""The parts of the suite that `--selection` names. Without it, every test runs.

A part is a list of folders and files under tests/, so a new test in one of them joins it.
"""

from pathlib import Path

import pytest

SELECTIONS = {
    # The rules, then a job's way through real servers. With the static checks, two minutes.
    "quick": [
        "test_layout.py",
        "domain",
        "config",
        "bus",
        "store/fires",
        "store/test_migrate.py",
        "actors/scheduler/test_firing.py",
        "actors/webhook/test_end_to_end.py",
        "client/test_client.py",
        "worker/test_worker.py",
    ],
    # What depends on the version of the NATS server.
    "nats": [
        "bus",
        "cluster",
        "actors/scheduler/test_queue_keeper.py",
        "cli/embedded/test_nats.py",
        "deploy/test_compose.py",
        "gateway/nats",
        "worker/test_worker.py",
    ],
}


def pytest_addoption(parser):
    parser.addoption("--selection", choices=SELECTIONS, help="run only this part of the suite")


def pytest_configure(config):
    for name in SELECTIONS:
        for path in paths_of(name):
            if not path.exists():
                raise pytest.UsageError(f"{path} is gone: correct `{name}` in {__file__}")


def pytest_ignore_collect(collection_path, config):
    if name := config.getoption("selection"):
        for path in paths_of(name):
            if collection_path.is_relative_to(path) or path.is_relative_to(collection_path):
                return None
        return True
    return None


def paths_of(name):
    return [Path(__file__).parent / entry for entry in SELECTIONS[name]]
