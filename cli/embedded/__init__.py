"""Private Postgres and NATS servers on loopback, for `tickwheel dev`, tests and load runs."""

from tickwheel.cli.embedded.binaries import ServerProblem
from tickwheel.cli.embedded.nats import NatsServer
from tickwheel.cli.embedded.ports import free_port
from tickwheel.cli.embedded.postgres import PostgresServer

__all__ = ["NatsServer", "PostgresServer", "ServerProblem", "free_port"]
