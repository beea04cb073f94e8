"""The JetStream work queues, as nodes use them: one stream, and a durable consumer per task."""

import logging
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import json
from nats.aio.msg import Msg

from ..domain.problems import Unavailable
from ..domain.wire import MAX_MESSAGE_BYTES, VERSION, Fire, Fires
from .connection import Bus
from .subjects import queue_of

log = logging.getLogger(__name__)

_SECOND = 1_000_000_000
_API_TIMEOUT = 2.0
_STREAM_NOT_FOUND = 10059
_NAME_IN_USE = 10058


class Queues:
    def __init__(self, bus: Bus, replicas: int | None) -> None:
        self._bus = bus
        self._replicas = replicas
        self._stream = bus.subjects.stream
        self._acks: str | None = None
        self._last_refusal = b""
        self.exist = False
        self.refusals = 0
        self.doubted: set[str] = set()  # tasks whose fires had to be published again
        self.recoveries = 0  # times that JetStream has come back

    async def publish(self, task: str, fires: Sequence[Fire], pack: int) -> None:
        """Sends without waiting. A fire that does not arrive is published again by the reaper."""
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
            self.refusals += 1
            if (refusal := message.data or b"there is no stream") != self._last_refusal:
                self._last_refusal = refusal
                log.warning("JetStream refuses fires: %s", refusal.decode(errors="replace"))

    async def ensure(self, tasks: Collection[str]) -> None:
        """Makes the stream and the tasks' consumers, where they are missing."""
        names: set[str] = set()
        while True:
            page = await self._ask(f"CONSUMER.NAMES.{self._stream}", {"offset": len(names)})
            if page.get("error", {}).get("err_code") == _STREAM_NOT_FOUND:
                await self._create_stream()
                break
            names.update(found := _checked(page)["consumers"] or ())
            if not found or len(names) >= page["total"]:
                break
        self.exist = True
        for task in tasks:
            if queue_of(task) not in names:
                await self._create_consumer(task)

    async def examine(self, tasks: Collection[str]) -> None:
        """Raises `Unavailable` unless the stream and these tasks' consumers can deliver."""
        reached = 0
        for task in tasks:
            consumer = await self._info(f"CONSUMER.INFO.{self._stream}.{queue_of(task)}")
            reached = max(reached, consumer["delivered"]["stream_seq"])
        stream = await self._info(f"STREAM.INFO.{self._stream}")
        if reached > stream["state"]["last_seq"]:
            raise Unavailable("JetStream: a consumer is ahead of its stream, and would skip fires")

    async def discard(self) -> None:
        """Deletes the stream with its consumers. Postgres still has every claim."""
        _checked(await self._ask(f"STREAM.DELETE.{self._stream}", None))

    async def _info(self, operation: str) -> Any:
        info = _checked(await self._ask(operation, None))
        cluster = info.get("cluster", {})
        if cluster.get("name") and not cluster.get("leader"):
            raise Unavailable(f"JetStream: {operation} shows no leader")
        return info

    async def _create_stream(self) -> None:
        answer = await self._ask(
            f"STREAM.CREATE.{self._stream}",
            {
                "name": self._stream,
                "subjects": [self._bus.subjects.all_fires],
                "retention": "workqueue",
                "storage": "file",
                "discard": "new",
                "num_replicas": self._replicas or (3 if self._bus.in_cluster else 1),
                # What waits longer is published again, so old messages are only litter.
                "max_age": 600 * _SECOND,
                "duplicate_window": 5 * _SECOND,
            },
        )
        if answer.get("error", {}).get("err_code") != _NAME_IN_USE:
            _checked(answer)
            log.info("made the stream %s", self._stream)

    async def _create_consumer(self, task: str) -> None:
        config = {
            "durable_name": queue_of(task),
            "filter_subject": self._bus.subjects.fires(task),
            "ack_policy": "explicit",
            "ack_wait": 3 * _SECOND,
            "max_ack_pending": -1,
            "max_waiting": 65536,
        }
        request = {"stream_name": self._stream, "config": config}
        _checked(
            await self._ask(f"CONSUMER.DURABLE.CREATE.{self._stream}.{queue_of(task)}", request)
        )

    async def _ask(self, operation: str, request: object) -> Any:
        body = b"" if request is None else json.encode(request)
        try:
            return json.decode(await self._bus.request(f"$JS.API.{operation}", body, _API_TIMEOUT))
        except Unavailable as error:
            raise Unavailable(f"JetStream does not answer (is it enabled?): {error}") from None


def _checked(answer: Any) -> Any:
    if "error" in answer:
        raise Unavailable(f"JetStream: {answer['error'].get('description')}")
    return answer


def _messages(fires: Sequence[Fire]) -> Iterator[tuple[Fire, bytes]]:
    body = json.encode(Fires(VERSION, list(fires)))
    if len(body) <= MAX_MESSAGE_BYTES or len(fires) == 1:
        yield fires[0], body
    else:
        yield from _messages(fires[: len(fires) // 2])
        yield from _messages(fires[len(fires) // 2 :])
