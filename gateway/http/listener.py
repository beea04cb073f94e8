"""The node's socket. It is bound before anything else starts, so a taken port fails at once."""

import errno
import socket

from ...domain.problems import Invalid


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        listener = socket.create_server((host, port), family=family, backlog=2048)
        # Connections inherit this. uvloop would set it for them, but asyncio's own loop would not.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except OSError as error:
        reason = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise Invalid(f"cannot listen on {host}:{port}: {reason}") from None
    except UnicodeError:
        raise Invalid(f"cannot listen on {host}:{port}: that is no host name") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
