"""What an action leaves in the address that it leads to, so that the page there can tell of it."""

import base64
import hmac
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import msgspec

# For so long a notice that only repeats an action's answer is shown.
_FRESH = timedelta(seconds=20)


class Receipt(msgspec.Struct, frozen=True, array_like=True):
    action: str
    facts: dict[str, Any]
    at: datetime

    def is_fresh(self, now: datetime) -> bool:
        return now - self.at < _FRESH


class Notice(NamedTuple):
    tone: Literal["bad", "warn", "busy", "good", "quiet"]
    text: str
    link: tuple[str, str] | None = None  # its words, and its address


def write_receipt(receipt: Receipt, token: str) -> str:
    """Signed for one sign-in, so that no link can make a page report what has not happened."""
    text = base64.urlsafe_b64encode(msgspec.json.encode(receipt)).decode()
    return f"{text}.{_signature(text, token)}"


def read_receipt(written: str, token: str) -> Receipt | None:
    text, _, signature = written.partition(".")
    if not hmac.compare_digest(signature.encode(), _signature(text, token).encode()):
        return None
    return msgspec.json.decode(base64.urlsafe_b64decode(text), type=Receipt)


def _signature(text: str, token: str) -> str:
    return hmac.new(token.encode(), f"receipt {text}".encode(), "sha256").hexdigest()[:24]
