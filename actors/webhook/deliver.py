"""The built-in `webhook` task: one signed HTTP request per attempt.

Errors are described in our own words. aiohttp's would quote the URL or the reply's headers, and
history is shown to people who may not see a job's secrets.
"""

import asyncio
import os
import ssl
import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Self

import aiohttp
import msgspec
from aiohttp.http import HttpProcessingError

from ...domain.firing.attempt import Attempt
from ...domain.problems import Unavailable
from ...domain.webhook.addresses import Network
from ...domain.webhook.signing import sign
from ...domain.wire import MAX_RESULT_BYTES, Outcome
from ..executor.tracing import traceparent_of
from ..open_files import allow_open_files
from ..supervisor import OUTAGE_PAUSE
from .http_client import AddressRefused, Outbound, Reply
from .request_head import destination_of, request_head

MAX_BODY_BYTES = 8 * 1024
# The status has decided the outcome by then, so a slow body must not run into the timeout.
BODY_WAIT = 2.0
MAX_RETRY_AFTER = 7 * 86_400.0
GONE = 410

# zlib's `wbits`. Servers send `deflate` both with its wrapper and without.
_WINDOWS = {"gzip": (31,), "x-gzip": (31,), "deflate": (15, -15)}
_UNREADABLE = ("br", "zstd", "compress")
_AS_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_NO_REPLY = (AddressRefused, aiohttp.ClientError, HttpProcessingError, OSError, ValueError)

_encode = msgspec.json.Encoder().encode
_decode_text = msgspec.json.Decoder(str).decode


class _Result(msgspec.Struct, omit_defaults=True, gc=False):
    status: int
    body: str
    truncated: bool = False


class Webhooks:
    """`deliver` is a handler for the executor, which cancels it at the job's timeout."""

    def __init__(
        self,
        allowed_networks: Sequence[Network],
        secrets: Callable[[str], Awaitable[list[str]]],
        concurrency: int,
    ) -> None:
        self._allowed_networks = allowed_networks
        self._secrets = secrets
        self._concurrency = concurrency

    async def __aenter__(self) -> Self:
        allow_open_files()
        self._outbound = Outbound(self._allowed_networks, self._concurrency)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._outbound.close()

    async def deliver(self, attempt: Attempt) -> Outcome:
        fire, webhook = attempt.fire, attempt.fire.webhook
        assert webhook is not None
        body, headers = bytes(fire.payload), webhook.headers
        if webhook.payload_is_body:
            body, headers = _decode_text(body).encode(), _AS_TEXT | (headers or {})
        elif webhook.method in ("GET", "HEAD") and body == b"null":
            body = b""  # many servers refuse a GET that has a body
        secret = webhook.signing_secret
        secrets = [secret] if secret else await self._secrets_of(fire.tenant)
        own = _own_headers(attempt, body, secrets)
        try:
            to = destination_of(webhook.target)
            head = request_head(webhook.method, to, headers, own, len(body))
            reply = await self._outbound.send(to.origin, head, body)
        except _NO_REPLY as error:
            return _unanswered(error)
        try:
            return _answered(reply, await _result(reply, fire.timeout), attempt.started_at)
        finally:
            reply.release()

    async def _secrets_of(self, tenant: str) -> list[str]:
        while True:
            try:
                return await self._secrets(tenant)
            except Unavailable:
                await asyncio.sleep(OUTAGE_PAUSE)


def _own_headers(attempt: Attempt, body: bytes, secrets: list[str]) -> str:
    fire, fire_id, timestamp = attempt.fire, attempt.fire_id, int(attempt.started_at.timestamp())
    return (
        f"webhook-id: {fire_id}\r\n"
        f"webhook-timestamp: {timestamp}\r\n"
        f"webhook-signature: {sign(secrets, fire_id, timestamp, body)}\r\n"
        f"Idempotency-Key: {fire_id}\r\n"
        f"Tickwheel-Job-Id: {fire.job_id}\r\n"
        f"Tickwheel-Scheduled-For: {_encode(fire.scheduled_for)[1:-1].decode()}\r\n"
        f"Tickwheel-Attempt: {fire.attempt}\r\n"
        f"Tickwheel-Fence: {fire.fence}\r\n"
        f"traceparent: {traceparent_of(fire_id)}\r\n"
    )


async def _result(reply: Reply, timeout: float) -> str:
    """The status and the start of the body, as JSON that history can keep whole."""
    content, body, whole = reply.content, b"", False
    try:
        if content.is_eof():
            body = content.read_nowait()
        else:
            async with asyncio.timeout(min(BODY_WAIT, timeout / 4)):
                while len(body) <= MAX_BODY_BYTES and (more := await content.read(MAX_BODY_BYTES)):
                    body += more
        whole = True
    except (aiohttp.ClientError, HttpProcessingError, OSError):
        pass
    if body and (coding := reply.headers.get("Content-Encoding")):
        body, complete = _inflated(body, coding.lower())
        whole = whole and complete
    kept = MAX_BODY_BYTES
    while True:
        text = body[:kept].decode(errors="replace")
        result = _encode(_Result(reply.status, text, truncated=not whole or len(body) > kept))
        if len(result) <= MAX_RESULT_BYTES:
            return result.decode()
        kept //= 2  # escapes made it up to six times as long


def _inflated(body: bytes, coding: str) -> tuple[bytes, bool]:
    """No more than is kept, however well it was compressed, and whether that is all of it."""
    if coding in _UNREADABLE:
        return b"", False
    for window in _WINDOWS.get(coding, ()):
        inflater = zlib.decompressobj(window)
        with suppress(zlib.error):
            start = inflater.decompress(body, MAX_BODY_BYTES + 1)
            return start, inflater.eof and not inflater.unused_data
    return body, True  # the header was wrong, or named no compression


def _answered(reply: Reply, result: str, now: datetime) -> Outcome:
    status = reply.status
    if 200 <= status < 300:
        return Outcome("SUCCEEDED", result)
    error = f"the target answered {status} {responses.get(status, '')}".rstrip()
    if 300 <= status < 400:
        error += ", and redirects are not followed: make the final URL the target"
    return Outcome(
        "FAILED",
        result,
        error,
        f"http_{status}",
        retry=status != GONE,
        retry_no_sooner=_retry_after(reply.headers.get("Retry-After", "").strip(), now),
    )


def _retry_after(text: str, now: datetime) -> float | None:
    try:
        if text.replace(".", "", 1).isdigit():
            seconds = float(text)
        else:
            date = parsedate_to_datetime(text)
            seconds = (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0.0), MAX_RETRY_AFTER)


def _unanswered(error: Exception) -> Outcome:
    retry = True
    match error:
        case AddressRefused():
            code, text, retry = "address_refused", str(error), False
        case aiohttp.ClientConnectorDNSError():
            code, text = "dns_failed", f"cannot resolve {error.host}: {error.os_error.strerror}"
        case aiohttp.ClientSSLError():
            code, text = "tls_failed", f"TLS with {error.host} failed: {_reason(error.__cause__)}"
        case aiohttp.ClientConnectorError():
            code = "connection_failed"
            text = f"cannot connect to {error.host} port {error.port}: {_reason(error.os_error)}"
        case HttpProcessingError():
            code, text = "invalid_reply", "the target's reply is not valid HTTP"
        case ValueError():
            code, retry = "invalid_request", False
            text = "the job's target and headers do not make a valid HTTP request"
        case _:
            code, text = "connection_lost", "the connection ended before the target had answered"
    return Outcome("FAILED", None, text, code, retry)


def _reason(error: BaseException | None) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message
    if isinstance(error, ssl.SSLError):
        return str(error.reason).lower().replace("_", " ")
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return "no address of the host took the connection"
