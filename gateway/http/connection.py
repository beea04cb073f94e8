"""One HTTP connection. uvicorn bounds neither a request's head nor the time that a client takes."""

import asyncio
from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...domain.problems import TooLarge, Unavailable
from .. import exchange
from .openapi import PROBLEM_TYPE
from .requests import MAX_BODY_BYTES

MAX_HEAD_BYTES = 64 * 1024
MAX_PIPELINED = 100
# A client has this long to send a request or to take an answer, and more for each byte of a body.
TRANSFER_SECONDS = 30.0
BYTES_PER_SECOND = 16 * 1024
# Closing on unread bytes resets the connection, and the client might never see its refusal.
LINGER_SECONDS = 2.0


class Connection(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._app, self.app = self.app, self._answer
        self._arriving = False  # a request has begun and is not whole
        self._refused = False
        self._head_bytes = 0  # of a head, or of what stands between or after a body's chunks
        self._body_bytes = 0
        self._read_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_read_timer()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._arriving = True
        fed = 0
        while fed < len(data) and not self._refused and not self.transport.is_closing():
            piece = data[fed : fed + MAX_HEAD_BYTES - self._head_bytes]
            fed += len(piece)
            self._head_bytes += len(piece)
            self._parse(piece)
            if self._head_bytes >= MAX_HEAD_BYTES:
                detail = "the URL and headers are larger than 64 KiB: send fewer or shorter ones"
                self._refuse(431, TooLarge.code, detail)
        if self._arriving and self._read_timer is None:
            self._read_timer = self.loop.call_later(TRANSFER_SECONDS, self._check_progress, 0)
        if len(data) >= MAX_HEAD_BYTES and not self.flow.read_paused:
            # uvloop would read a busy socket many times over before it turns to anything else.
            self.flow.pause_reading()
            self.loop.call_soon(self._read_on)

    def on_message_begin(self) -> None:
        self._arriving = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._offers_upgrade():
            return
        self._head_bytes = 0
        if len(self.pipeline) >= MAX_PIPELINED:
            # The parser stops, and uvicorn answers 400 and closes.
            raise OverflowError("too many requests were sent ahead of their answers")
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._offers_upgrade():
            return
        self._arriving = False
        self._head_bytes = self._body_bytes = 0
        self._stop_read_timer()
        super().on_message_complete()
        if self.cycle.response_complete:  # it was refused before its body had come
            self._idle()

    def _parse(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = data[upgrade.args[0] :]
                if self._offers_upgrade():
                    data = self._decline_upgrade() + data

    def _offers_upgrade(self) -> bool:
        """As Java's client and `curl --http2` do. The parser then passes over the body."""
        return self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"

    def _decline_upgrade(self) -> bytes:
        """Starts parsing anew, and gives the request's head without the offer."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        lines = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(lines))

    async def _answer(self, scope: Any, receive: Any, send: Any) -> None:
        """Ends only when the answer has left, so that it keeps its room while it takes memory."""
        try:
            await self._app(scope, receive, send)
        except asyncio.CancelledError:
            # A drain has run out of time. uvicorn would log a traceback and answer 500.
            unanswered = self.cycle.scope is scope and not self.cycle.response_started
            if unanswered and not self.transport.is_closing():
                self._write_refusal(503, Unavailable.code, "the node is stopping; try again")
            self.cycle.disconnected = True
            self.transport.close()
            return
        if self.flow.write_paused:
            seconds = TRANSFER_SECONDS + self.transport.get_write_buffer_size() / BYTES_PER_SECOND
            try:
                await asyncio.wait_for(self.flow.drain(), seconds)
            except TimeoutError:
                self.transport.abort()

    def _idle(self) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def _read_on(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _stop_read_timer(self) -> None:
        if self._read_timer is not None:
            self._read_timer.cancel()
            self._read_timer = None

    def _check_progress(self, counted: int) -> None:
        received = min(self._body_bytes, MAX_BODY_BYTES)
        if received > counted:
            earned = (received - counted) / BYTES_PER_SECOND
            self._read_timer = self.loop.call_later(earned, self._check_progress, received)
        else:
            self._refuse(408, "too_slow", "the request took too long to arrive: send it again")

    def _refuse(self, status: int, code: str, detail: str) -> None:
        self._refused = True
        self._stop_read_timer()
        cycle = self.cycle
        if cycle is None or (cycle.response_complete and cycle.scope is not self.scope):
            pass  # a head has begun, and no earlier request awaits its answer
        elif cycle.more_body and not cycle.response_started and not self.pipeline:
            cycle.disconnected = True  # its handler must neither wait for the body nor answer
            cycle.message_event.set()
        else:  # a refusal would be taken for another request's answer
            self.transport.abort()
            return
        self._write_refusal(status, code, detail)
        self._read_timer = self.loop.call_later(LINGER_SECONDS, self.transport.abort)

    def _write_refusal(self, status: int, code: str, detail: str) -> None:
        body = exchange.encode(exchange.problem_reply(status, code, detail))
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {PROBLEM_TYPE}\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
