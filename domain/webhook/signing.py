"""Webhook signatures, as in Standard Webhooks 1.0."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache
from secrets import token_bytes

PREFIX = "whsec_"


def new_secret() -> str:
    return PREFIX + b64encode(token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    """Raises ValueError if it is not base64. Its padding may have been left off."""
    digits = secret.removeprefix(PREFIX).rstrip("=")
    return b64decode(digits + "=" * (-len(digits) % 4), validate=True)


def sign(secrets: Sequence[str], webhook_id: str, timestamp: int, body: bytes) -> str:
    """The `webhook-signature` header: one signature per secret, so that secrets can be rotated."""
    content = f"{webhook_id}.{timestamp}.".encode() + body
    return " ".join([_signature(secret, content) for secret in secrets])


def _signature(secret: str, content: bytes) -> str:
    digest = _keyed(secret).copy()
    digest.update(content)
    return "v1," + b64encode(digest.digest()).decode()


@lru_cache(maxsize=1024)
def _keyed(secret: str) -> hmac.HMAC:
    return hmac.new(key_of(secret), digestmod="sha256")
