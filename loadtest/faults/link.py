"""A TCP proxy on loopback between one process and one server, which can fail as networks do."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Self, cast

from tickwheel.cli.embedded.ports import LOOPBACK

# Seconds after which a server gives up a connection that went into a black hole.
_KEEPALIVE = 30
# Seconds each way to a server that is far off.
DISTANT = 0.005


class Link:
    def __init__(self, destination: Callable[[], int]) -> None:
        """`destination` gives the port for each new connection, so a failover can move it."""
        self.destination = destination
        self.on_reply: Callable[[bytes], None] | None = None  # sees bytes before the client does
        self.delay = 0.0  # seconds each way
        self.swallowing = False
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.clients: set[_Client] = set()

    async def __aenter__(self) -> Self:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: _Client(self), LOOPBACK, 0)
        self.port: int = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self.cut()

    def cut(self) -> None:
        """Resets every connection. New ones work."""
        for client in list(self.clients):
            client.abort()

    def stall(self) -> None:
        """Holds all bytes back until `mend`, when they arrive late."""
        self.flowing.clear()

    def black_hole(self) -> None:
        """Drops all bytes, and tells neither end. Its connections stay dead after `mend`."""
        self.swallowing = True
        for client in self.clients:
            client.swallow()

    def mend(self) -> None:
        self.swallowing = False
        self.flowing.set()
        for client in list(self.clients):
            client.pass_on()
            client.peer.pass_on()


class _End(asyncio.Protocol):
    """One side of a connection. It passes what it receives, and its end, to the other side."""

    peer: "_End"

    def __init__(self, link: Link) -> None:
        self.link = link
        self.transport: asyncio.Transport | None = None
        self.swallowed = False
        self._travelling: deque[bytes | None] = deque()  # None is the connection's end
        self._held: list[bytes] = []
        self._ended = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self.swallowed:
            self._send(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._send(None)

    def _send(self, data: bytes | None) -> None:
        self._travelling.append(data)
        if self.link.delay:
            asyncio.get_running_loop().call_later(self.link.delay, self._arrive)
        else:
            self._arrive()

    def _arrive(self) -> None:
        """Takes the oldest, so the order holds however the delay changes."""
        if (data := self._travelling.popleft()) is None:
            self._ended = True
        else:
            self._held.append(data)
        self.pass_on()

    def pass_on(self) -> None:
        onward = self.peer.transport
        if self.swallowed or onward is None or not self.link.flowing.is_set():
            return
        held, self._held = self._held, []
        if held and not onward.is_closing():
            onward.writelines(held)
        if self._ended:
            onward.close()
            if self.peer._ended:
                self.link.clients -= {self, self.peer}


class _Server(_End):
    def data_received(self, data: bytes) -> None:
        if self.link.on_reply and not self.swallowed:
            self.link.on_reply(data)
        super().data_received(data)


class _Client(_End):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.peer = _Server(link)
        self.peer.peer = self

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.link.clients.add(self)
        self._connecting = asyncio.create_task(self._connect())
        if self.link.swallowing:
            self.swallow()

    def swallow(self) -> None:
        self.swallowed = self.peer.swallowed = True
        self._connecting.cancel()
        asyncio.get_running_loop().call_later(_KEEPALIVE, self.abort)

    def abort(self) -> None:
        self.link.clients.discard(self)
        self._connecting.cancel()
        for transport in (self.transport, self.peer.transport):
            if transport is not None:
                transport.abort()

    async def _connect(self) -> None:
        await self.link.flowing.wait()
        loop = asyncio.get_running_loop()
        try:
            await loop.create_connection(lambda: self.peer, LOOPBACK, self.link.destination())
        except OSError:
            self.abort()
        else:
            self.pass_on()
