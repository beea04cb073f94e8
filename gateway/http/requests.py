"""Reads an HTTP request's headers and body, for the API and the dashboard alike."""

from typing import Any

from litestar import Request
from litestar.types import Method, Receive

from ...domain.problems import TooLarge, Unreadable
from ..service.room import Room

MAX_BODY_BYTES = 8 * 1024 * 1024
# The largest payload fits, with each of its bytes percent-encoded.
MAX_FORM_BYTES = 1024 * 1024
# Anybody may send these.
MAX_SIGN_IN_BYTES = 64 * 1024
# About what uvicorn reads of a body before it is asked for any.
_READ_AHEAD_BYTES = 256 * 1024

HttpRequest = Request[Any, Any, Any]


def headers_of(request: HttpRequest) -> dict[str, str]:
    """Repeated headers are joined, as HTTP defines, so that none is dropped in silence."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in request.scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


async def read_body(receive: Receive, headers: dict[str, str], room: Room, tenant: str) -> bytes:
    """A large body is not read until there is room for it."""
    size = int(headers.get("content-length", 0))
    if size <= MAX_BODY_BYTES:
        await room.for_body(tenant, size, min(size, _READ_AHEAD_BYTES))
    body = bytearray()
    while max(size, len(body)) <= MAX_BODY_BYTES:
        if not size and len(body) > _READ_AHEAD_BYTES:  # in chunks, so of any size
            await room.for_body(tenant, MAX_BODY_BYTES, len(body) + _READ_AHEAD_BYTES)
        if not await _read_more(receive, body) and len(body) <= MAX_BODY_BYTES:
            await room.for_body(tenant, len(body), len(body))
            return bytes(body)
    raise TooLarge("the body is larger than 8 MiB: send the jobs in smaller batches")


async def read_form(receive: Receive, most: int) -> bytes:
    body = bytearray()
    while await _read_more(receive, body) and len(body) <= most:
        pass
    if len(body) > most:
        raise TooLarge(f"the form is larger than {most // 1024:,} KiB: shorten what it holds")
    return bytes(body)


async def _read_more(receive: Receive, body: bytearray) -> bool:
    """Adds what has arrived, and says whether more will."""
    message = await receive()
    if message["type"] != "http.request":
        raise Unreadable("the connection closed before the body had arrived")
    body += message.get("body", b"")
    return message.get("more_body", False)


def with_head(method: Method) -> list[Method]:
    """What answers GET answers HEAD. The server leaves out the body."""
    return ["GET", "HEAD"] if method == "GET" else [method]
