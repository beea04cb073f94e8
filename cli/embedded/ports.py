"""Loopback ports that are free, and stay free while their server restarts."""

import secrets
import socket
from contextlib import suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"

# Below the range that kernels give to outgoing connections, one of which could otherwise take
# the port of a server that is down for a moment.
_PORTS = range(20_000, 32_000)


def check_port(port: int) -> None:
    """Raise the OSError that listening on `port` would."""
    socket.create_server((LOOPBACK, port)).close()


def free_port() -> int:
    for _ in range(100):
        port = secrets.choice(_PORTS)
        with suppress(OSError):
            check_port(port)
            return port
    raise OSError(f"found no port to listen on at {LOOPBACK}")


def remembered_port(file: Path) -> int:
    """The port noted in `file` if it is still free, else a new one, which is noted there."""
    try:
        port = int(file.read_text())
        check_port(port)
    except (OSError, ValueError, OverflowError):
        port = free_port()
        file.write_text(f"{port}\n")
    return port
