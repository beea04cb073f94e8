"""Writes the head of a webhook's request, which through aiohttp costs more than sending it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from yarl import URL

_USUAL = {
    "User-Agent": "Tickwheel",
    "Content-Type": "application/json",
    "Accept": "*/*",
    "Accept-Encoding": "identity",
}
_USUAL_LINES = "".join(f"{name}: {value}\r\n" for name, value in _USUAL.items())

_ENCODED_URL = re.compile(r"[^/]+//[^/?#]+((?:[\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})*)", re.ASCII)
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Destination(NamedTuple):
    origin: URL
    host: str
    path: str  # with the query


@lru_cache(maxsize=1024)
def destination_of(target: str) -> Destination:
    """Keeps a well-formed path and query as written: re-quoting would break a pre-signed URL."""
    url = URL(target)
    origin = url.origin()
    if written := _ENCODED_URL.fullmatch(target):
        url = URL(f"{origin}{written[1]}", encoded=True)
    return Destination(origin, url.host_port_subcomponent or "", url.raw_path_qs)


def request_head(
    method: str, to: Destination, given: Mapping[str, str] | None, own: str, length: int
) -> bytes:
    """Without the empty line that ends it. Raises ValueError for what would break a line.

    `given` are the job's headers, and `own` is whole lines, which are not checked.
    """
    if not _NAME.fullmatch(method):
        raise ValueError("not a method")
    lines = _lines(given) if given else _USUAL_LINES
    if length or method not in ("GET", "HEAD"):
        lines += f"Content-Length: {length}\r\n"
    return f"{method} {to.path} HTTP/1.1\r\nHost: {to.host}\r\n{lines}{own}".encode()


def _lines(given: Mapping[str, str]) -> str:
    lines = {}
    for name, value in (*_USUAL.items(), *given.items()):
        if not _NAME.fullmatch(name) or _CONTROL.search(value):
            raise ValueError("not a header")
        lines[name.lower()] = f"{name}: {value}\r\n"
    return "".join(lines.values())
