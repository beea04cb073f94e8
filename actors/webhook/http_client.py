"""The HTTP client for addresses that users choose.

It connects only where the address guard agrees, judging the very address of each socket, so a
name cannot resolve to one address for the check and to another for the call. It keeps no
cookies, follows no redirects, uses no proxy and inflates nothing.

aiohttp connects, keeps the connections and reads the replies. Its sessions, which add only what is
not wanted here, would double the cost of a request.
"""

import errno
import socket
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection
from yarl import URL

from ...domain.webhook.addresses import Network, refusal
from ..executor.threads import Threads
from .reply_head import LenientConnector

# Under the 5 s after which many servers close an idle connection.
KEEP_ALIVE = 4.0
# A connection that was already dead fails within a round trip. A later failure is the receiver's.
STALE_WITHIN = 1.0

_NO_TIMEOUT = aiohttp.ClientTimeout()

# For each address that the current request dialled: its refusal, or None.
_dialled: ContextVar[list[str | None]] = ContextVar("dialled")


class AddressRefused(Exception):
    """The guard refused every address of the host."""


class Reply(NamedTuple):
    """Its body is unread. Whoever gets it releases it."""

    status: int
    headers: Mapping[str, str]
    content: aiohttp.StreamReader
    connection: Connection

    def release(self) -> None:
        """The connection is kept only if all of the request has left and all the reply has come."""
        _drop_unsent(self.connection)
        self.connection.release()


class Outbound:
    """Sets no timeout: the caller cancels. Made within a running event loop."""

    def __init__(self, allowed: Sequence[Network], concurrency: int) -> None:
        self._allowed = allowed
        self._resolver = _Resolver(concurrency)
        connector = partial(
            LenientConnector,
            limit=0,
            resolver=self._resolver,
            socket_factory=self._guarded_socket,
        )
        self._pooled = connector(keepalive_timeout=KEEP_ALIVE)
        self._fresh = connector(force_close=True)
        # A connector takes a request, but reads only where it goes.
        self._request_to = lru_cache(maxsize=1024)(partial(aiohttp.ClientRequest, "GET"))

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()
        await self._resolver.close()

    async def send(self, origin: URL, head: bytes, body: bytes) -> Reply:
        """`head` lacks its empty line, and must carry an idempotency key.

        If the server closed a kept-alive connection just as it was used again, the request is
        sent once more on a new one.
        """
        began = time.monotonic()
        dialled: list[str | None] = []
        _dialled.set(dialled)
        connector = self._pooled
        while True:
            try:
                connection = await connector.connect(self._request_to(origin), [], _NO_TIMEOUT)
                return await _exchange(connection, b"%b\r\n%b" % (head, body))
            except aiohttp.ClientConnectorError:
                if dialled and all(dialled):
                    raise AddressRefused(dialled[0]) from None
                raise
            except aiohttp.ClientConnectionError:
                if dialled or connector is self._fresh or time.monotonic() - began > STALE_WITHIN:
                    raise
                connector, head = self._fresh, head + b"Connection: close\r\n"

    def _guarded_socket(self, address_info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = address_info
        refused = refusal(str(address[0]), self._allowed)
        _dialled.get().append(refused)
        if refused:
            raise OSError(errno.EACCES, refused)
        return socket.socket(family, kind, protocol)


class _Resolver(AbstractResolver):
    """Gives each lookup its own thread. The event loop has four, which a few dead hosts would hold.

    aiohttp makes one lookup at a time per host, and caches the answer.
    """

    def __init__(self, most: int) -> None:
        self._threads = Threads("tickwheel-dns", most)

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        lookup = self._threads.start(
            partial(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        )
        await lookup.ended.wait()
        return [
            ResolveResult(
                hostname=host,
                host=str(address[0]),
                port=port,
                family=found_family,
                proto=protocol,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for found_family, _, protocol, _, address in lookup.result()
        ]

    async def close(self) -> None:
        self._threads.close()


async def _exchange(connection: Connection, request: bytes) -> Reply:
    try:
        protocol = connection.protocol
        assert protocol is not None
        protocol.set_response_params(
            skip_payload=request.startswith(b"HEAD "), read_until_eof=True, auto_decompress=False
        )
        if protocol.transport is None or protocol.transport.is_closing():
            raise aiohttp.ServerDisconnectedError
        protocol.transport.write(request)
        message, content = await protocol.read()
    except BaseException:
        _drop_unsent(connection)
        connection.close()
        raise
    return Reply(message.code, message.headers, content, connection)


def _drop_unsent(connection: Connection) -> None:
    """A mere close would keep the socket until a receiver that reads nothing has read it all."""
    transport = connection.transport
    if transport and not transport.is_closing() and transport.get_write_buffer_size():
        transport.abort()
        connection.close()
