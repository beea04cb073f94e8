"""Which installation a client talks to, and with which key."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..config.dev_connection import running_dev
from .errors import TickwheelError


@dataclass(frozen=True)
class Address:
    url: str
    api_key: str = field(repr=False)


def find_address(url: str | None, api_key: str | None) -> Address:
    """What is given, else the environment, else the running `tickwheel dev`."""
    url = (url or os.environ.get("TICKWHEEL_URL", "")).strip().rstrip("/").removesuffix("/v1")
    api_key = (api_key or os.environ.get("TICKWHEEL_API_KEY", "")).strip()
    if not (url and api_key) and (dev := running_dev()):
        url = url or dev.url
        # The dev's key goes to the dev alone.
        if url.replace("//localhost:", "//127.0.0.1:") == dev.url:
            api_key = api_key or dev.api_key
    if not url:
        raise _not_configured(
            "no Tickwheel to talk to: set TICKWHEEL_URL and TICKWHEEL_API_KEY, "
            "or start `tickwheel dev`"
        )
    if not _is_base_url(url):
        # The URL is not shown: it may hold a password.
        raise _not_configured(
            "the URL (TICKWHEEL_URL) must be like `https://tickwheel.example.com` or "
            "`http://127.0.0.1:8080`, with no password or query"
        )
    if not api_key:
        raise _not_configured(
            f"no API key for {url}: set TICKWHEEL_API_KEY; `tickwheel keys create` makes one"
        )
    if not (api_key.isascii() and api_key.isprintable()):
        raise _not_configured(
            "the API key (TICKWHEEL_API_KEY) has characters that no key has: copy it again"
        )
    return Address(url, api_key)


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return False
    extras = parts.username or parts.password or parts.query or parts.fragment
    plain = url.isprintable() and " " not in url and not extras
    return parts.scheme in ("http", "https") and bool(parts.hostname) and port != 0 and plain


def _not_configured(detail: str) -> TickwheelError:
    return TickwheelError(detail, "not_configured")
