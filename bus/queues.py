"""The JetStream work queues, as nodes use them: one stream, and a durable consumer per task."""

import logging
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice

import nats.errors
from msgspec import json
from nats.aio.msg import Msg
from nats.js import JetStreamManager, api
from nats.js.errors import APIError

from ..config.outage import Outage
from ..config.troubles import Troubles
from ..domain.problems import Unavailable
from ..domain.wire import VERSION, Fire, Fires
from .connection import HEADER_ROOM, Bus
from .stream import API_TIMEOUT, NOT_FOUND, SILENT, Refused, Stream, ask
from .subjects import queue_of

log = logging.getLogger(__name__)

# Seconds for which a refusal counts, unless a fire gets through: a claim is repeated within 30.
_REFUSAL_LASTS = 35.0


class Queues:
    def __init__(self, bus: Bus, replicas: int | None, troubles: Troubles) -> None:
        self._bus = bus
        self._stream = bus.subjects.stream
        self._acks: str | None = None
        self._without_consumer = Outage(log)
        self._delivered: dict[str, int] = {}  # by task, when it was last examined
        self.stream = Stream(bus, replicas)
        self.troubles = troubles
        self.exist = False
        self.made_at = ""  # of the stream that was last examined
        self.doubted: set[str] = set()  # tasks whose fires had to be published again
        self.recoveries = 0  # times that JetStream has come back

    @property
    def max_payload(self) -> int:
        return self._bus.max_payload

    async def publish(self, task: str, fires: Sequence[Fire], pack: int) -> list[Fire]:
        """Sends without waiting, and gives the fires that are too large for a message.

        A fire that does not arrive is published again by the reaper.
        The futures of nats-py's `publish_async` would hang for ever on a disconnect.
        """
        if self._acks is None:
            self._acks = self._bus.new_inbox()
            await self._bus.subscribe(self._acks, self._on_ack)
        subject = self._bus.subjects.fires(task)
        room, too_large = self._bus.room, []
        for start in range(0, len(fires), pack):
            for first, body in _messages(fires[start : start + pack], room):
                if len(body) > self.max_payload - HEADER_ROOM:
                    too_large.append(first)
                    continue
                headers = {"Nats-Msg-Id": f"{first.job_id}:{first.fence}"}
                await self._bus.publish(subject, body, self._acks, headers)
        return too_large

    async def _on_ack(self, message: Msg) -> None:
        if not message.data:
            refusal = "there is no stream"
        elif message.data.startswith(b'{"error"'):
            refusal = json.decode(message.data)["error"].get("description")
        else:
            self.troubles.end("queue_refuses")
            return
        self.troubles.report("queue_refuses", f"JetStream refuses fires: {refusal}", _REFUSAL_LASTS)

    async def ensure(self, tasks: Collection[str]) -> None:
        """Makes the stream and the tasks' consumers, where they are missing."""
        consumers = await self._consumer_names()
        if consumers is None:
            await self.stream.create()
        self.exist = True
        for task in tasks:
            if queue_of(task) not in (consumers or ()):
                try:
                    await self._create_consumer(task)
                except Unavailable as error:
                    self._without_consumer.report(f"`{task}` has no consumer: {error.detail}")
                    raise Unavailable(f"a task has no consumer: {error.detail}") from None
        self._without_consumer.end()

    async def examine(self, tasks: Collection[str]) -> None:
        """Raises `Unavailable` unless the stream and these tasks' consumers can deliver."""
        self.made_at = (await ask(self._bus, f"STREAM.INFO.{self._stream}", {}))["created"]
        reached = 0
        async with self._manager() as manager:
            for task in tasks:
                consumer = await manager.consumer_info(self._stream, queue_of(task))
                _check_leader(f"the consumer {consumer.name}", consumer.cluster)
                reached = max(reached, consumer.delivered.stream_seq)
                before = self._delivered.get(task)
                self._delivered[task] = consumer.delivered.consumer_seq
                if consumer.num_waiting and before == self._delivered[task]:
                    await self._check_nothing_withheld(manager, task, consumer.num_ack_pending)
            stream = await manager.stream_info(self._stream)
        _check_leader(f"the stream {self._stream}", stream.cluster)
        if reached > stream.state.last_seq:
            raise Unavailable("JetStream: a consumer is ahead of its stream, and would skip fires")
        for task in islice(tasks, 1):
            await self._check_fires_are_taken(task)

    async def _check_fires_are_taken(self, task: str) -> None:
        """A leader may describe its stream, and yet have lost the followers that it needs."""
        subject, no_fires = self._bus.subjects.fires(task), json.encode(Fires(VERSION, []))
        try:
            await self._bus.request(subject, no_fires, API_TIMEOUT)
        except Unavailable:
            raise Unavailable("JetStream: the stream takes no fires") from None

    async def _check_nothing_withheld(
        self, manager: JetStreamManager, task: str, unacked: int
    ) -> None:
        """A consumer reads its own server's copy of the stream, which a crash can leave stuck."""
        subject = self._bus.subjects.fires(task)
        stream = await manager.stream_info(self._stream, subjects_filter=subject)
        if (stream.state.subjects or {}).get(subject, 0) > unacked:
            raise Unavailable("JetStream: a consumer withholds fires from workers that wait")

    async def discard(self) -> None:
        """Deletes the stream with its consumers. Postgres still has every claim."""
        async with self._manager() as manager:
            await manager.delete_stream(self._stream)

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
        subject = f"CONSUMER.NAMES.{self._stream}"
        names: set[str] = set()
        while True:
            try:
                page = await ask(self._bus, subject, {"offset": len(names)})
            except Refused as error:
                if error.number == NOT_FOUND:
                    return None
                raise
            names.update(found := page["consumers"] or ())
            if not found or len(names) >= page["total"]:
                return names

    @asynccontextmanager
    async def _manager(self) -> AsyncIterator[JetStreamManager]:
        """The manager on the current connection. Its errors become `Unavailable`."""
        try:
            yield JetStreamManager(await self._bus.connected(), timeout=API_TIMEOUT)
        except APIError as error:
            # Without a description, it stands for a request that nobody listens to.
            detail = f"JetStream: {error.description}" if error.description else SILENT
            raise Unavailable(detail) from None
        except nats.errors.Error as error:
            raise Unavailable(f"{SILENT}: {error}") from None


def _check_leader(what: str, cluster: api.ClusterInfo | None) -> None:
    if cluster and cluster.name and not cluster.leader:
        raise Unavailable(f"JetStream: {what} has no leader")


def _messages(fires: Sequence[Fire], room: int) -> Iterator[tuple[Fire, bytes]]:
    body = json.encode(Fires(VERSION, list(fires)))
    if len(body) <= room or len(fires) == 1:
        yield fires[0], body
    else:
        yield from _messages(fires[: len(fires) // 2], room)
        yield from _messages(fires[len(fires) // 2 :], room)
