"""The connection to NATS.

The bus replaces a connection that closes or falls silent with a new one, for ever, and subscribes
again. Sending never blocks and never buffers across connections: whoever needs an answer asks
again, and Postgres has the rest.
"""

import asyncio
import itertools
import logging
import secrets
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from ..config.outage import Outage
from ..config.settings import Settings
from ..domain.problems import Invalid, Unavailable
from ..domain.wire import MAX_MESSAGE_BYTES
from .subjects import Subjects

log = logging.getLogger(__name__)

PING_INTERVAL = 1.0
MISSED_PINGS = 3
RECONNECT_PAUSE = 0.2
# Headers count towards the server's `max_payload`, and going over it closes the connection.
HEADER_ROOM = 256

Receiver = Callable[[Msg], Awaitable[None]]


@dataclass(eq=False)
class Interest:
    subject: str
    queue: str
    receiver: Receiver
    subscription: Subscription | None = None


class _Client(Client):
    """nats-py writes to a socket that has just broken, which raises in whoever happens to send."""

    async def _flush_pending(self, force_flush: bool = False) -> None:
        with suppress(OSError, RuntimeError):  # its reader is about to close the connection
            await super()._flush_pending(force_flush)

    async def _process_op_err(self, e: Exception) -> None:
        self._pending, self._pending_data_size = [], 0
        await super()._process_op_err(e)


class Bus:
    def __init__(self, settings: Settings, name: str) -> None:
        self.namespace = settings.namespace
        self.subjects = Subjects(settings.namespace)
        self.connections = 0
        self.steady_since: float | None = None  # monotonic; None while pings go unanswered
        self.max_payload = 1 << 20  # the latest server's
        self.domain = ""  # the JetStream domain of the latest server
        self.nodes_domain = ""  # and that of the nodes' servers, which a ledger tells executors
        self._servers, self._options = _connect_options(settings)
        self._options["name"] = name
        self._handshake_first: set[str] = set()  # servers that are silent until TLS has begun
        self._inbox = f"{self._options['inbox_prefix']}.{secrets.token_hex(8)}"
        self._numbers = itertools.count()
        self._client: Client | None = None
        self._up = asyncio.Event()
        self._lost = asyncio.Event()
        self._answers: dict[str, asyncio.Future[Msg | None]] = {}
        self._interests = [Interest(f"{self._inbox}.answer.*", "", self._on_answer)]
        self._outage = Outage(log)

    @property
    def is_up(self) -> bool:
        return self.steady_since is not None

    @property
    def room(self) -> int:
        """The bytes that a message's body may have."""
        return min(MAX_MESSAGE_BYTES, self.max_payload - HEADER_ROOM)

    async def run(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            keeping = group.create_task(self._keep_connected())
            try:
                await stop.wait()
                if self._client is not None:
                    with suppress(nats.errors.Error):
                        await self._client.flush(1)
            finally:
                # The client library can swallow a cancellation, and the group sends only one.
                while not keeping.done():
                    keeping.cancel()
                    await asyncio.wait([keeping], timeout=1.5)

    async def connected(self) -> Client:
        """The current connection. Waits for one briefly, then raises `Unavailable`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._up.wait()
        if self._client is None:
            raise Unavailable("NATS is unavailable")
        return self._client

    async def hold(self, stop: asyncio.Event) -> None:
        """Returns when `stop` is set. Raises `Unavailable` when the connection is replaced."""
        waits = [asyncio.create_task(event.wait()) for event in (stop, self._lost)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if not stop.is_set():
            raise Unavailable("the connection to NATS was lost")

    def new_inbox(self) -> str:
        return f"{self._inbox}.{next(self._numbers)}"

    def may_reply_to(self, subject: str) -> bool:
        """A requester must not use a node's rights to publish where it could not itself."""
        ours = subject.startswith(("$", f"{self.namespace}."))
        return bool(subject) and not ours

    async def subscribe(self, subject: str, receiver: Receiver, queue: str = "") -> Interest:
        interest = Interest(subject, queue, receiver)
        self._interests.append(interest)
        if self._client is not None:
            await _subscribe(self._client, interest)
        return interest

    async def unsubscribe(self, interest: Interest) -> None:
        """Messages that are already on their way still reach the receiver."""
        self._interests.remove(interest)
        if self.is_up and interest.subscription is not None:
            with suppress(nats.errors.Error, TimeoutError):
                draining = interest.subscription.drain()  # type: ignore[no-untyped-call]
                await asyncio.wait_for(draining, 0.5)
        await _unsubscribe(interest)

    async def publish(
        self, subject: str, body: bytes, reply: str = "", headers: dict[str, str] | None = None
    ) -> bool:
        """Says whether there was a connection that could carry it."""
        if self._client is None or not self._client.is_connected:
            return False
        if len(body) > self.max_payload - HEADER_ROOM:
            self._outage.report(
                f"NATS: a message on {subject} is too large for the server's `max_payload`"
                f" of {self.max_payload:,} bytes: raise that"
            )
            return False
        await self._client.publish(subject, body, reply, headers)
        return True

    async def request(self, subject: str, body: bytes, timeout: float) -> bytes:
        reply = f"{self._inbox}.answer.{next(self._numbers)}"
        answer = self._answers[reply] = asyncio.get_running_loop().create_future()
        try:
            if not await self.publish(subject, body, reply):
                raise Unavailable("NATS is unavailable")
            async with asyncio.timeout(timeout):
                message = await answer
        except TimeoutError:
            raise Unavailable(f"no answer on {subject}") from None
        finally:
            del self._answers[reply]
        if message is None or not message.data:
            raise Unavailable(f"nobody answers on {subject}")
        return bytes(message.data)

    async def _on_answer(self, message: Msg) -> None:
        answer = self._answers.get(message.subject)
        if answer is not None and not answer.done():
            answer.set_result(message)

    async def _keep_connected(self) -> None:
        for server in itertools.cycle(self._servers):
            client, lost = _Client(), asyncio.Event()
            try:
                await self._connect(client, server, lost)
                await self._watch(client, lost)
                self._outage.report("NATS: the connection was lost")
            except (OSError, nats.errors.Error) as error:
                if self._client is client or not self._change_handshake(server, error):
                    self._outage.report(f"NATS: {server}: {str(error) or 'no answer in time'}")
            finally:
                await self._disconnect(client)
                lost.set()
            await asyncio.sleep(RECONNECT_PAUSE / len(self._servers))

    def _change_handshake(self, server: str, error: Exception) -> bool:
        """A server with `handshake_first` shows only by its silence, and others by plain text.

        Says whether that explains the error. A server that is merely away is silent too, and
        OpenSSL's versions differ in what they call plain text, so any TLS error undoes the guess.
        """
        if server in self._handshake_first:
            if isinstance(error, ssl.SSLError):
                self._handshake_first.remove(server)
                return getattr(error, "reason", None) == "WRONG_VERSION_NUMBER"
        elif isinstance(error, TimeoutError) and (
            "tls" in self._options or server.startswith("tls:")
        ):
            self._handshake_first.add(server)
            return True
        return False

    async def _connect(self, client: Client, server: str, lost: asyncio.Event) -> None:
        async def on_closed() -> None:
            lost.set()

        async def on_error(error: Exception) -> None:
            if self._client is client:
                self._outage.report(f"NATS: {error}")
            elif isinstance(error, OSError):
                raise error  # or the library would go on trying by itself

        self._options["tls_handshake_first"] = server in self._handshake_first
        await client.connect(server, closed_cb=on_closed, error_cb=on_error, **self._options)
        # nats-py has no accessor for it, and asking JetStream would need another permission.
        self.domain = client._server_info.get("domain", "")
        self.max_payload = client.max_payload
        self._client, self._lost = client, lost
        for interest in list(self._interests):
            await _subscribe(client, interest)
        self.connections += 1
        self._outage.end(f"connected to NATS at {server}")

    async def _watch(self, client: Client, lost: asyncio.Event) -> None:
        missed = 0
        while missed < MISSED_PINGS and not lost.is_set():
            try:
                await client.flush(int(PING_INTERVAL))
            except nats.errors.FlushTimeoutError:
                missed, self.steady_since = missed + 1, None
                continue
            missed, self.steady_since = 0, self.steady_since or time.monotonic()
            self._up.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(PING_INTERVAL):
                    await lost.wait()

    async def _disconnect(self, client: Client) -> None:
        self._client, self.steady_since = None, None
        self._up.clear()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_result(None)
        for interest in list(self._interests):
            await _unsubscribe(interest)
        with suppress(OSError, RuntimeError, nats.errors.Error):
            async with asyncio.timeout(0.5):
                await client.close()


async def _subscribe(client: Client, interest: Interest) -> None:
    with suppress(nats.errors.ConnectionClosedError):
        interest.subscription = await client.subscribe(
            interest.subject, interest.queue, interest.receiver
        )


async def _unsubscribe(interest: Interest) -> None:
    subscription, interest.subscription = interest.subscription, None
    if subscription is not None:
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()


def _connect_options(settings: Settings) -> tuple[list[str], dict[str, Any]]:
    """The servers without their credentials, in a random order, and the client's options."""
    advice = "set TICKWHEEL_NATS_URL, such as nats://user:password@host:4222"
    options: dict[str, Any] = {
        "allow_reconnect": False,
        "connect_timeout": 2,
        "pending_size": 0,  # no waiting for a full buffer: a silent server is dropped in seconds
        "skip_subject_validation": True,
    }
    servers = []
    for text in (settings.nats_url or "").split(","):
        try:
            url = urlsplit(text.strip() if "://" in text else f"nats://{text.strip()}")
            port = url.port or 4222
        except ValueError:
            raise Invalid(advice) from None
        if url.scheme not in ("nats", "tls") or not url.hostname:
            raise Invalid(advice)
        host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
        servers.append(f"{url.scheme}://{host}:{port}")
        if url.username and url.password is not None:
            options |= {"user": unquote(url.username), "password": unquote(url.password)}
        elif url.username:
            options["token"] = unquote(url.username)
    secrets.SystemRandom().shuffle(servers)

    if settings.nats_credentials:
        options["user_credentials"] = str(settings.nats_credentials)
    if settings.nats_tls_key and not settings.nats_tls_cert:
        raise Invalid("TICKWHEEL_NATS_TLS_KEY needs TICKWHEEL_NATS_TLS_CERT")
    if settings.nats_tls_ca or settings.nats_tls_cert:
        try:
            options["tls"] = ssl.create_default_context(cafile=settings.nats_tls_ca)
            if settings.nats_tls_cert:
                options["tls"].load_cert_chain(settings.nats_tls_cert, settings.nats_tls_key)
        except ssl.SSLError as error:
            raise Invalid(f"cannot read the TLS files for NATS: {error}") from None
    # Replies go under the user's name, so that permissions can keep users from each other's.
    user = "".join(c if c.isalnum() or c in "-_" else "_" for c in options.get("user", ""))
    options["inbox_prefix"] = settings.nats_inbox or (f"_INBOX.{user}" if user else "_INBOX")
    return servers, options
