"""One real Postgres and one real NATS server per pytest process; tests keep apart by namespace."""

import shutil
import signal

import pytest

from tests.support.installation import Installation
from tickwheel.cli.embedded import NatsServer, PostgresServer


def pytest_configure():
    """Lets the tests signal their children, however the run was started.

    `&` and nohup ignore some signals, and every child would inherit that. A handler that does
    nothing shields this process just as well, and children start with the default.
    """
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def postgres_url(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server.url
    shutil.rmtree(server.data)


@pytest.fixture(scope="session")
def nats_url(tmp_path_factory):
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        yield server.url


@pytest.fixture
async def idle(postgres_url, nats_url):
    """A migrated installation with no node yet."""
    async with Installation(postgres_url, nats_url) as installation:
        yield installation


@pytest.fixture
async def tw(idle):
    """An installation with one node in all roles."""
    await idle.start_node()
    return idle


@pytest.fixture
async def receiver(idle):
    return await idle.receiver()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist cannot send a report whose captured log has a lone surrogate."""
    report = yield
    report.sections = [
        (name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections
    ]
    return report
