"""The HTTP client for addresses that users choose.

It connects only where the address guard agrees, judging the very address of each socket, so a
name cannot resolve to one address for the check and to another for the call. It keeps no
cookies, follows no redirects, uses no proxy and inflates nothing.
"""

import errno
import re
import socket
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from ...domain.webhook.addresses import Network, refusal
from ..executor.threads import Threads
from .reply_head import LenientConnector

# Under the 5 s after which many servers close an idle connection.
KEEP_ALIVE = 4.0
# A connection that was already dead fails within a round trip. A later failure is the receiver's.
STALE_WITHIN = 1.0

_ENCODED_URL = re.compile(r"[^/]+//[^/?#]+((?:[\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})*)", re.ASCII)

# For each address that the current request dialled: its refusal, or None.
_dialled: ContextVar[list[str | None]] = ContextVar("dialled")


class AddressRefused(Exception):
    """The guard refused every address of the host."""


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
        self._pooled = _session(connector(keepalive_timeout=KEEP_ALIVE))
        self._fresh = _session(connector(force_close=True))

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()
        await self._resolver.close()

    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        """The reply, with its body unread. The request must carry an idempotency key.

        If the server closed a kept-alive connection just as it was used again, the request is
        sent once more on a new one.
        """
        url, began = _url(target), time.monotonic()
        dialled: list[str | None] = []
        _dialled.set(dialled)
        session = self._pooled
        while True:
            try:
                return await session.request(
                    method, url, headers=headers, data=body, allow_redirects=False
                )
            except aiohttp.ClientConnectorError:
                if dialled and all(dialled):
                    raise AddressRefused(dialled[0]) from None
                raise
            except aiohttp.ClientConnectionError:
                if dialled or session is self._fresh or time.monotonic() - began > STALE_WITHIN:
                    raise
                session = self._fresh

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


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
        headers={
            "User-Agent": "Tickwheel",
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
        },
    )
    # Left on, aiohttp repeats a GET, PUT or DELETE that a server has read and then dropped.
    session._retry_connection = False
    return session


@lru_cache(maxsize=1024)
def _url(target: str) -> URL:
    """Keeps a well-formed path and query as written: re-quoting would break a pre-signed URL."""
    url = URL(target)
    if written := _ENCODED_URL.fullmatch(target):
        return URL(f"{url.origin()}{written[1]}", encoded=True)
    return url
