"""As many webhook hosts as the argument says, each a port on loopback.

A host notes each request and answers it: at once, or after a second for the path `slow`. It
neither notes nor answers one for `hang`.

It is a bare protocol, which leaves the cores to the sender.
"""

import asyncio
import sys
from typing import cast

import httptools
import uvloop

from loadtest.bench.records import READY, Recorder
from tickwheel.actors.open_files import allow_open_files
from tickwheel.cli.embedded.ports import LOOPBACK

SLOW, HANG = "slow", "hang"
SLOW_SECONDS = 1.0

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


class Host(asyncio.Protocol):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._parser = httptools.HttpRequestParser(self)
        self._url = self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        path, body = self._url[1:].decode(), self._body
        self._url = self._body = b""
        if path == HANG:
            return
        self._recorder.note(int(body))
        if path == SLOW:
            asyncio.get_running_loop().call_later(SLOW_SECONDS, self._answer)
        else:
            self._answer()

    def _answer(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(_ANSWER)


async def main(hosts: int) -> None:
    loop, recorder = asyncio.get_running_loop(), Recorder()
    servers = [
        await loop.create_server(lambda: Host(recorder), LOOPBACK, 0, backlog=4096)
        for _ in range(hosts)
    ]
    print(READY, *(f"http://{LOOPBACK}:{s.sockets[0].getsockname()[1]}/" for s in servers))
    await asyncio.Event().wait()


if __name__ == "__main__":
    allow_open_files()
    uvloop.run(main(int(sys.argv[1])))
