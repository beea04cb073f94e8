"""Two webhook hosts on loopback: one notes each request and answers it, the other never answers.

It is a bare protocol, so that it leaves the cores to the sender.
"""

import asyncio
import resource
from contextlib import suppress
from typing import cast

import httptools
import uvloop

from loadtest.bench.records import READY, Recorder
from tickwheel.cli.embedded.ports import LOOPBACK

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


class Answering(asyncio.Protocol):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._parser = httptools.HttpRequestParser(self)
        self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._recorder.note(int(self._body))
        self._body = b""
        self._transport.write(_ANSWER)


async def main() -> None:
    loop, recorder = asyncio.get_running_loop(), Recorder()
    servers = [
        await loop.create_server(protocol, LOOPBACK, 0, backlog=4096)
        for protocol in (lambda: Answering(recorder), asyncio.Protocol)
    ]
    print(READY, *(f"http://{LOOPBACK}:{s.sockets[0].getsockname()[1]}/" for s in servers))
    await asyncio.Event().wait()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    uvloop.run(main())
