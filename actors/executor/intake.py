"""An executor's pulls from the JetStream queues of its tasks."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import msgspec
from nats.aio.msg import Msg

from ...bus.connection import Bus, Interest
from ...domain.wire import VERSION, Fire, Fires

log = logging.getLogger(__name__)

# Pulls are short, since one cannot be taken back when the executor fills up or stops.
PULL_SECONDS = 1.0
LARGEST_PULL = 256
# NATS may fill one pull before it serves the next. So that fires spread over the executors, a pull
# is for half the room at most, and for about as many messages as have lately come in these seconds.
_PULL_AHEAD = 0.1
# Seconds after which a pull without an answer counts as lost, and before asking after a refusal.
_SLACK = 0.3
_REFUSAL_PAUSE = 0.2

_decode = msgspec.json.Decoder(Fires).decode


@dataclass(slots=True, eq=False)
class Delivery:
    task: str
    fires: list[Fire]  # those without a verdict yet
    ack_subject: str
    arrived: float


@dataclass(slots=True)
class _Pull:
    task: str
    inbox: str
    messages: int = 0  # still to come
    ends: float = 0.0
    pack: int = 1  # fires in the last message
    size: int = 1  # messages that it asked for
    began: float = 0.0
    by_domain: bool = False
    reached: bool = True  # whether JetStream answered it


class Intake:
    def __init__(
        self, bus: Bus, tasks: Iterable[str], deliver: Callable[[Delivery | None], None]
    ) -> None:
        """`deliver` gets each message, and None when a pull has ended without one."""
        self._bus = bus
        self._deliver = deliver
        self._pulls = [_Pull(task, bus.new_inbox()) for task in tasks]
        self._interests: list[Interest] = []

    async def __aenter__(self) -> None:
        for pull in self._pulls:
            receiver = partial(self._on_message, pull)
            self._interests.append(await self._bus.subscribe(pull.inbox, receiver))

    async def __aexit__(self, *_: object) -> None:
        while self._interests:
            await self._bus.unsubscribe(self._interests.pop())

    async def pull(self, room: int) -> float:
        """Asks each queue for its part of `room` fires. Says in how many seconds to call again."""
        now = time.monotonic()
        idle = [pull for pull in self._pulls if pull.ends <= now]
        for pull in idle:
            most = int(pull.size * _PULL_AHEAD / max(now - pull.began, _PULL_AHEAD / 2))
            pull.size = max(1, min(room // 2 // len(idle) // pull.pack, most, LARGEST_PULL))
            pull.messages, pull.began = pull.size, now
            pull.ends = now + PULL_SECONDS + _SLACK
            request = b'{"batch":%d,"expires":%d}' % (pull.messages, PULL_SECONDS * 1e9)
            # Only a subject with the domain crosses a leaf node's link, and permissions may allow
            # only the one without. So a pull that reaches nobody is followed by the other kind.
            pull.by_domain ^= not pull.reached
            domain = self._bus.nodes_domain if pull.by_domain else ""
            pull.reached = False
            subject = self._bus.subjects.pull(pull.task, domain)
            if not await self._bus.publish(subject, request, pull.inbox):
                pull.messages, pull.ends, pull.reached = 0, now + _REFUSAL_PAUSE, True
        # Queues take turns at being asked first, and so at getting the last free slot.
        self._pulls.append(self._pulls.pop(0))
        return min(pull.ends for pull in self._pulls) - now + 0.001

    def is_pulling(self) -> bool:
        return any(pull.messages and pull.ends > time.monotonic() for pull in self._pulls)

    async def ack(self, delivery: Delivery) -> None:
        await self._bus.publish(delivery.ack_subject, b"+ACK")

    async def _on_message(self, pull: _Pull, message: Msg) -> None:
        status = message.headers.get("Status") if message.headers else None
        pull.reached = status != "503"
        if not message.reply:
            expired = status == "408"
            pull.messages, pull.ends = 0, time.monotonic() + (0 if expired else _REFUSAL_PAUSE)
            self._deliver(None)
            return
        pull.messages = max(0, pull.messages - 1)
        if not pull.messages:
            pull.ends = 0
        try:
            body = _decode(message.data)
            if body.version != VERSION:
                raise msgspec.DecodeError(f"its version is {body.version}: upgrade this worker")
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            # Postgres still has the claims, so real fires are published again.
            log.error("dropped a message for %s that cannot be read: %s", pull.task, error)
            body = Fires(VERSION, [])
        pull.pack = len(body.fires) or 1
        self._deliver(Delivery(pull.task, body.fires, message.reply, time.monotonic()))
