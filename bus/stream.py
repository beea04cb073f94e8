"""Makes the stream of fires as the servers and the account allow, and raises its replicas."""

import logging
from typing import Any

from msgspec import json
from nats.js import api

from ..config.outage import Outage
from ..domain.problems import Unavailable
from .connection import Bus

log = logging.getLogger(__name__)

API_TIMEOUT = 2.0
SILENT = "JetStream does not answer (is it enabled?)"
# Two copies would need both servers for a majority, and so fail twice as often as one.
REPLICAS = 3
# An account that requires `max_bytes` has that much set aside, so it starts modest and is halved.
MOST_BYTES = 256 << 20
LEAST_BYTES = 1 << 20

NOT_FOUND = 10059
_NAME_IN_USE = 10058
_NO_CLUSTER = 10074
_MAX_BYTES_REQUIRED = 10113
# The account's store, no server with room, the server's store, the account's limit for a stream.
_NO_ROOM = (10002, 10005, 10047, 10122)


class Refused(Unavailable):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"JetStream: {error.get('description')}")
        self.number = error.get("err_code")


async def ask(bus: Bus, subject: str, request: dict[str, Any]) -> Any:
    """One request to the JetStream API."""
    try:
        body = await bus.request(
            f"{api.DEFAULT_PREFIX}.{subject}", json.encode(request), API_TIMEOUT
        )
    except Unavailable as error:
        raise Unavailable(f"{SILENT}: {error}") from None
    answer = json.decode(body)
    if refusal := answer.get("error"):
        raise Refused(refusal)
    return answer


class Stream:
    """Clients are not always told of a cluster's other servers, so JetStream itself is asked."""

    def __init__(self, bus: Bus, replicas: int | None) -> None:
        self._bus = bus
        self._name = bus.subjects.stream
        self._replicas = replicas
        self._too_few = Outage(log)
        self._logged = 0
        self._was_alone = False

    async def create(self) -> None:
        try:
            await self._create(self._replicas or REPLICAS)
        except Refused as error:
            # In a cluster a server may only be away, and `replicate` will use it when it is back.
            if self._replicas and error.number == _NO_CLUSTER:
                raise
            await self._create(1)

    async def replicate(self) -> None:
        """Never lowers the number, so that nodes with different settings do not fight over it."""
        info = await ask(self._bus, f"STREAM.INFO.{self._name}", {})
        # As the server gave it: nats-py's class would drop the fields that it does not know.
        config = info["config"]
        cluster = info.get("cluster", {})
        has, clustered = config["num_replicas"], bool(cluster.get("name"))
        # If requests for one and for three race, NATS 2.9 makes one copy and calls it three. A
        # stream that is being raised may look the same for a moment, hence the second look.
        was_alone = self._was_alone
        self._was_alone = has > 1 and bool(cluster.get("leader")) and not cluster.get("replicas")
        if self._was_alone:
            if was_alone:
                await self._update(config, 1)
            return
        wanted = self._replicas or (REPLICAS if clustered else 1)
        if has < wanted:
            short = f"the stream {self._name} has {has} of {wanted} replicas"
            if not clustered:
                self._too_few.report(f"{short}: NATS is not a cluster")
                return
            try:
                await self._update(config, wanted)
            except Refused as error:
                self._too_few.report(f"{short}, so losing a server can stop fires: {error.detail}")
                return
            log.info("raised the replicas of the stream %s from %d to %d", self._name, has, wanted)
            self._logged = wanted
        elif has != self._logged:
            log.info("the stream %s has %d replica%s", self._name, has, "s" * (has > 1))
            self._logged = has
        self._too_few.end()

    async def _update(self, config: dict[str, Any], replicas: int) -> None:
        await ask(self._bus, f"STREAM.UPDATE.{self._name}", config | {"num_replicas": replicas})

    async def _create(self, replicas: int) -> None:
        config = api.StreamConfig(
            name=self._name,
            subjects=[self._bus.subjects.all_fires],
            retention=api.RetentionPolicy.WORK_QUEUE,
            storage=api.StorageType.FILE,
            discard=api.DiscardPolicy.NEW,
            num_replicas=replicas,
            # What waits longer is published again, so old messages are only litter.
            max_age=600,
            duplicate_window=5,
        )
        while True:
            try:
                await ask(self._bus, f"STREAM.CREATE.{self._name}", config.as_dict())
            except Refused as error:
                if error.number == _NAME_IN_USE:
                    return
                if error.number == _MAX_BYTES_REQUIRED and not config.max_bytes:
                    config.max_bytes = MOST_BYTES
                elif error.number in _NO_ROOM and (size := config.max_bytes or 0) > LEAST_BYTES:
                    config.max_bytes = size // 2
                else:
                    raise
            else:
                limit = f", of {config.max_bytes >> 20} MiB at most" if config.max_bytes else ""
                log.info("made the stream %s%s", self._name, limit)
                return
