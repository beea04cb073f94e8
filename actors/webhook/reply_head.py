"""Lets nothing after a reply's status line cost us the status.

aiohttp's parser refuses a whole reply for one long or odd header, or for a fault in the body that
arrives with the head, and cannot be told otherwise. So it is given a head that is rewritten to the
few headers that matter here, and the body apart from it.
"""

import asyncio
import re
from functools import lru_cache
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

# A head that is longer or slower is cut off, and its status counts.
MAX_HEAD_BYTES = 512 * 1024
HEAD_WAIT = 1.0

_STATUS = re.compile(rb"\s{0,16}HTTP/(\d(?:\.\d)?)[ \t]{1,16}(\d{3})(?!\d)", re.IGNORECASE)
_STATUS_WITHIN = 64
_LINE = re.compile(rb"\s*\S.*\n")
_END = re.compile(rb"\n\r?\n")
_HEADER = re.compile(
    rb"\n(connection|content-encoding|content-length|retry-after|transfer-encoding)"
    rb":([\t -~]{0,1000})(?=\r?\n)",
    re.IGNORECASE,
)
_PASSED_ON: tuple[bytes, ...] = (b"content-encoding", b"retry-after")


class LenientConnector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._factory = lambda: _Handler(self._loop)  # type: ignore[assignment]


class _Handler(ResponseHandler):
    _head: bytearray | None = None  # what has come of a head that is awaited
    _head_timer: asyncio.TimerHandle | None = None

    def set_response_params(self, **params: Any) -> None:
        self._head = bytearray()
        super().set_response_params(**params)

    def data_received(self, data: bytes) -> None:
        if (head := self._head) is None:
            super().data_received(data)
            return
        searched = max(len(head) - 2, 0)
        head += data
        while (status := _STATUS.match(head)) and (
            end := _END.search(head, max(searched, status.end()))
        ):
            self._stop_timer()
            if _is_final(status):
                self._head = None
                headers = tuple(_HEADER.findall(head, 0, end.end())[:16])
                super().data_received(_rewritten(status[1], status[2], headers, self._skip_payload))
                if body := head[end.end() :]:
                    super().data_received(bytes(body))
                return
            del head[: end.end()]
            searched = 0
        not_http = not status and (len(head) > _STATUS_WITHIN or _LINE.match(head))
        if not_http or len(head) > MAX_HEAD_BYTES:
            self._stop_waiting()
        elif status and _is_final(status) and self._head_timer is None:
            self._head_timer = self._loop.call_later(HEAD_WAIT, self._stop_waiting)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _stop_waiting(self) -> None:
        self._stop_timer()
        head, self._head = self._head, None
        if not head:
            return
        if (status := _STATUS.match(head)) and _is_final(status):
            # The body that this announces never comes, so the result is marked as truncated.
            super().data_received(b"HTTP/1.0 %b \r\ncontent-length: 1\r\n\r\n" % status[2])
            if self.transport is not None:
                self.transport.close()
        else:
            super().data_received(bytes(head))  # for aiohttp to refuse

    def _stop_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None


def _is_final(status: re.Match[bytes]) -> bool:
    code = int(status[2])
    return code // 100 != 1 or code == 101


@lru_cache(maxsize=256)
def _rewritten(
    version: bytes, code: bytes, headers: tuple[tuple[bytes, bytes], ...], after_head_request: bool
) -> bytes:
    given: dict[bytes, list[bytes]] = {}
    for name, value in headers:
        given.setdefault(name.lower(), []).append(value.strip())
    kept = {name: values[0] for name, values in given.items() if name in _PASSED_ON}
    lengths = {part.strip() for part in b",".join(given.get(b"content-length", ())).split(b",")}
    length = lengths.pop()
    coding = b",".join(given.get(b"transfer-encoding", ())).lower()
    connection = b",".join(given.get(b"connection", ())).lower()
    reusable = b"close" not in connection and (version == b"1.1" or b"keep-alive" in connection)
    if after_head_request or code in (b"204", b"304"):
        # A body that is sent all the same would be taken for the next request's reply.
        reusable = reusable and not coding and not lengths and length in (b"", b"0")
    elif b"chunked" in coding:
        kept[b"transfer-encoding"] = b"chunked"
    elif length.isdigit() and len(length) < 19 and not lengths:
        kept[b"content-length"] = length
    else:
        reusable = False  # the body ends with the connection
    if not reusable:
        kept[b"connection"] = b"close"
    lines = b"".join(b"%b: %b\r\n" % pair for pair in kept.items())
    return b"HTTP/1.1 %b \r\n%b\r\n" % (code, lines)
