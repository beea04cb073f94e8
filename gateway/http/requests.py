"""Reads an HTTP request's headers and body, for the API and the dashboard alike."""

from typing import Any

from litestar import Request
from litestar.types import Receive

from ...domain.problems import TooLarge, Unreadable

MAX_BODY_BYTES = 8 * 1024 * 1024

HttpRequest = Request[Any, Any, Any]


def headers_of(request: HttpRequest) -> dict[str, str]:
    """Repeated headers are joined, as HTTP defines, so that none is dropped in silence."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in request.scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


async def read_body(receive: Receive, headers: dict[str, str]) -> bytes:
    size = int(headers.get("content-length", 0))
    body = bytearray()
    while max(size, len(body)) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] != "http.request":
            raise Unreadable("the connection closed before the body had arrived")
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return bytes(body)
    raise TooLarge("the body is larger than 8 MiB: send the jobs in smaller batches")
