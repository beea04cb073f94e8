"""The API over NATS request/reply, as a NATS micro service.

`nats.micro` gives the discovery messages but not the subscriptions: its own handle one request
at a time, cannot be drained, and reply to any subject that a caller names.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Any

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.micro import service as micro

from ...bus.connection import Bus
from ...domain.problems import TooLarge, Unavailable
from ..service.room import SMALL_BODY_BYTES
from ..service.service import Service
from .requests import ENDPOINTS, answer

log = logging.getLogger(__name__)

MAX_IN_FLIGHT = 512
# What may wait on one subject for a handler. Beyond it, requests are dropped and time out.
MAX_WAITING = 10_000
MAX_WAITING_BYTES = 32 * 1024 * 1024
DRAIN_SECONDS = 10

Discovery = micro.ServicePing | micro.ServiceInfo | micro.ServiceStats


class NatsApi:
    def __init__(self, service: Service, bus: Bus) -> None:
        self._service = service
        self._bus = bus
        self._room = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._handlers: set[asyncio.Task[None]] = set()
        self._waiting: set[asyncio.Task[Any] | None] = set()  # handlers that take no room
        self._identity = micro.ServicePing(
            id=uuid.uuid4().hex, name=bus.namespace, version=version("tickwheel")
        )
        self._started = datetime.now(UTC)
        self._endpoints = [
            micro.EndpointStats(
                name=name,
                subject=f"{bus.namespace}.v1.jobs.{name}",
                queue_group=micro.DEFAULT_QUEUE_GROUP,
                num_requests=0,
                num_errors=0,
                processing_time=0,
                average_processing_time=0,
            )
            for name in ENDPOINTS
        ]

    async def run(self, stop: asyncio.Event) -> None:
        client = await self._bus.connected()
        subscriptions: list[Subscription] = []
        try:
            await self._subscribe(client, subscriptions)
            await self._bus.hold(stop)
            await self._drain(client, subscriptions)
        except nats.errors.ConnectionClosedError:
            raise Unavailable("the connection to NATS was lost") from None
        finally:
            for subscription in subscriptions:
                with suppress(nats.errors.Error):
                    await subscription.unsubscribe()
            for handler in self._handlers:
                handler.cancel()
            await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _subscribe(self, client: Client, subscriptions: list[Subscription]) -> None:
        for endpoint in self._endpoints:
            subscription = await client.subscribe(
                endpoint.subject,
                queue=endpoint.queue_group,
                cb=partial(self._admit, client, endpoint),
                pending_msgs_limit=MAX_WAITING,
                pending_bytes_limit=MAX_WAITING_BYTES,
            )
            subscriptions.append(subscription)
        me = self._identity
        reports: dict[str, Callable[[], Discovery]] = {
            "PING": lambda: me,
            "INFO": self._info,
            "STATS": self._stats,
        }
        for verb, report in reports.items():
            for scope in ("", f".{me.name}", f".{me.name}.{me.id}"):
                subject = f"{micro.DEFAULT_PREFIX}.{verb}{scope}"
                subscriptions.append(
                    await client.subscribe(subject, cb=partial(self._tell, report))
                )

    async def _drain(self, client: Client, subscriptions: list[Subscription]) -> None:
        with suppress(nats.errors.Error, TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                if client.is_connected:
                    drains = [each.drain() for each in subscriptions]  # type: ignore[no-untyped-call]
                    await asyncio.gather(*drains)
                if self._handlers:
                    await asyncio.wait(self._handlers)
                if client.is_connected:
                    await client.flush()

    async def _admit(self, client: Client, endpoint: micro.EndpointStats, message: Msg) -> None:
        if self._bus.may_reply_to(message.reply):
            await self._room.acquire()
            handler = asyncio.create_task(self._handle(client, endpoint, message))
            self._handlers.add(handler)
            handler.add_done_callback(self._leave)

    def _leave(self, handler: asyncio.Task[None]) -> None:
        self._handlers.discard(handler)
        if handler in self._waiting:
            self._waiting.remove(handler)
        else:
            self._room.release()

    def _step_aside(self, message: Msg) -> asyncio.Future[None]:
        """A request that waits lets another in. NATS never tells that its caller has gone."""
        if len(message.data) > SMALL_BODY_BYTES:  # it would keep room that all tenants share
            raise TooLarge("a request that waits can have 8 KiB: send only `jobId` and `wait`")
        self._waiting.add(asyncio.current_task())
        self._room.release()
        return asyncio.get_running_loop().create_future()

    async def _handle(self, client: Client, endpoint: micro.EndpointStats, message: Msg) -> None:
        began = time.perf_counter_ns()
        given = {name.lower(): value for name, value in (message.headers or {}).items()}
        departure = partial(self._step_aside, message)
        reply, body = await answer(
            self._service, endpoint.name, given, message.data, client.max_payload, departure
        )
        endpoint.num_requests += 1
        endpoint.num_errors += reply.status >= 400
        endpoint.processing_time += time.perf_counter_ns() - began
        endpoint.average_processing_time = endpoint.processing_time // endpoint.num_requests
        try:
            await client.publish(message.reply, body, headers=reply.headers or None)
        except (nats.errors.Error, OSError) as error:
            log.warning("the answer to a request on %s was lost: %s", endpoint.subject, error)

    async def _tell(self, report: Callable[[], Discovery], message: Msg) -> None:
        if self._bus.may_reply_to(message.reply):
            await message.respond(msgspec.json.encode(report().to_dict()))

    def _info(self) -> micro.ServiceInfo:
        me = self._identity
        endpoints = [micro.EndpointInfo(e.name, e.subject, e.queue_group) for e in self._endpoints]
        return micro.ServiceInfo(me.name, me.id, me.version, "Tickwheel job scheduler", endpoints)

    def _stats(self) -> micro.ServiceStats:
        me = self._identity
        return micro.ServiceStats(me.id, me.name, me.version, self._started, self._endpoints)
