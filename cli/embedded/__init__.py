"""Private Postgres and NATS servers on loopback, for `tickwheel dev`, tests and load runs."""

from .binaries import ServerProblem
from .nats import NatsServer
from .ports import free_port
from .postgres import PostgresServer

__all__ = ["NatsServer", "PostgresServer", "ServerProblem", "free_port"]
