"""The JetStream work queues, as nodes use them: one stream, and a durable consumer per task."""

import logging
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager

import nats.errors
from msgspec import json
from nats.aio.msg import Msg
from nats.js import JetStreamManager, api
from nats.js.errors import APIError

from ..config.outage import Outage
from ..domain.problems import Unavailable
from ..domain.wire import MAX_MESSAGE_BYTES, VERSION, Fire, Fires
from .connection import Bus
from .subjects import queue_of

log = logging.getLogger(__name__)

_API_TIMEOUT = 2.0
_STREAM_NOT_FOUND = 10059
_NAME_IN_USE = 10058
_SILENT = "JetStream does not answer (is it enabled?)"


class Queues:
    def __init__(self, bus: Bus, replicas: int | None) -> None:
        self._bus = bus
        self._replicas = replicas
        self._stream = bus.subjects.stream
        self._acks: str | None = None
        self._refusing = Outage(log)
        self.exist = False
        self.doubted: set[str] = set()  # tasks whose fires had to be published again
        self.recoveries = 0  # times that JetStream has come back

    async def publish(self, task: str, fires: Sequence[Fire], pack: int) -> None:
        """Sends without waiting. A fire that does not arrive is published again by the reaper.

        The futures of nats-py's `publish_async` would hang for ever on a disconnect.
        """
        if self._acks is None:
            self._acks = self._bus.new_inbox()
            await self._bus.subscribe(self._acks, self._on_ack)
        subject = self._bus.subjects.fires(task)
        for start in range(0, len(fires), pack):
            for first, body in _messages(fires[start : start + pack]):
                headers = {"Nats-Msg-Id": f"{first.job_id}:{first.fence}"}
                await self._bus.publish(subject, body, self._acks, headers)

    async def _on_ack(self, message: Msg) -> None:
        if not message.data or message.data.startswith(b'{"error"'):
            refusal = message.data.decode(errors="replace") or "there is no stream"
            self._refusing.report(f"JetStream refuses fires: {refusal}")

    def note_recovery(self) -> None:
        self.recoveries += 1
        self._refusing.end()

    async def ensure(self, tasks: Collection[str]) -> None:
        """Makes the stream and the tasks' consumers, where they are missing."""
        consumers = await self._consumer_names()
        if consumers is None:
            await self._create_stream()
        self.exist = True
        for task in tasks:
            if queue_of(task) not in (consumers or ()):
                await self._create_consumer(task)

    async def examine(self, tasks: Collection[str]) -> None:
        """Raises `Unavailable` unless the stream and these tasks' consumers can deliver."""
        reached = 0
        async with self._manager() as manager:
            for task in tasks:
                consumer = await manager.consumer_info(self._stream, queue_of(task))
                _check_leader(f"the consumer {consumer.name}", consumer.cluster)
                reached = max(reached, consumer.delivered.stream_seq)
            stream = await manager.stream_info(self._stream)
        _check_leader(f"the stream {self._stream}", stream.cluster)
        if reached > stream.state.last_seq:
            raise Unavailable("JetStream: a consumer is ahead of its stream, and would skip fires")

    async def discard(self) -> None:
        """Deletes the stream with its consumers. Postgres still has every claim."""
        async with self._manager() as manager:
            await manager.delete_stream(self._stream)

    async def _create_stream(self) -> None:
        config = api.StreamConfig(
            name=self._stream,
            subjects=[self._bus.subjects.all_fires],
            retention=api.RetentionPolicy.WORK_QUEUE,
            storage=api.StorageType.FILE,
            discard=api.DiscardPolicy.NEW,
            num_replicas=self._replicas or (3 if self._bus.in_cluster else 1),
            # What waits longer is published again, so old messages are only litter.
            max_age=600,
            duplicate_window=5,
        )
        async with self._manager() as manager:
            try:
                await manager.add_stream(config)
                log.info("made the stream %s", self._stream)
            except APIError as error:
                if error.err_code != _NAME_IN_USE:
                    raise

    async def _create_consumer(self, task: str) -> None:
        config = api.ConsumerConfig(
            durable_name=queue_of(task),
            filter_subject=self._bus.subjects.fires(task),
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=3,
            max_ack_pending=-1,
            max_waiting=65536,
        )
        async with self._manager() as manager:
            await manager.add_consumer(self._stream, config)

    async def _consumer_names(self) -> set[str] | None:
        """None if there is no stream.

        The manager can only list consumers with their state, which a cluster gathers from each
        one's leader. This must answer while they have none.
        """
        subject = f"{api.DEFAULT_PREFIX}.CONSUMER.NAMES.{self._stream}"
        names: set[str] = set()
        while True:
            request = json.encode({"offset": len(names)})
            try:
                page = json.decode(await self._bus.request(subject, request, _API_TIMEOUT))
            except Unavailable as error:
                raise Unavailable(f"{_SILENT}: {error}") from None
            if refusal := page.get("error"):
                if refusal.get("err_code") == _STREAM_NOT_FOUND:
                    return None
                raise Unavailable(f"JetStream: {refusal.get('description')}")
            names.update(found := page["consumers"] or ())
            if not found or len(names) >= page["total"]:
                return names

    @asynccontextmanager
    async def _manager(self) -> AsyncIterator[JetStreamManager]:
        """The manager on the current connection. Its errors become `Unavailable`."""
        try:
            yield JetStreamManager(await self._bus.connected(), timeout=_API_TIMEOUT)
        except APIError as error:
            # Without a description, it stands for a request that nobody listens to.
            detail = f"JetStream: {error.description}" if error.description else _SILENT
            raise Unavailable(detail) from None
        except nats.errors.Error as error:
            raise Unavailable(f"{_SILENT}: {error}") from None


def _check_leader(what: str, cluster: api.ClusterInfo | None) -> None:
    if cluster and cluster.name and not cluster.leader:
        raise Unavailable(f"JetStream: {what} has no leader")


def _messages(fires: Sequence[Fire]) -> Iterator[tuple[Fire, bytes]]:
    body = json.encode(Fires(VERSION, list(fires)))
    if len(body) <= MAX_MESSAGE_BYTES or len(fires) == 1:
        yield fires[0], body
    else:
        yield from _messages(fires[: len(fires) // 2])
        yield from _messages(fires[len(fires) // 2 :])
