"""One real Postgres and one real NATS server per pytest process; tests keep apart by namespace."""

import shutil

import pytest

from tickwheel.cli.embedded import NatsServer, PostgresServer


@pytest.fixture(scope="session")
def postgres_url(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server.url
    shutil.rmtree(server.data)


@pytest.fixture(scope="session")
def nats_url(tmp_path_factory):
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        yield server.url
