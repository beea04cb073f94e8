"""The faults. Each hurts one target for a while, mends it, and is noted for the checker."""

import asyncio
import os
import random
import signal
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Literal, NamedTuple, get_args

from loadtest.faults.cluster import NODES, WORKER_LEASE, Cluster
from loadtest.faults.evidence import Fault, Hog
from loadtest.faults.link import DISTANT
from loadtest.faults.member import Member
from loadtest.faults.waiting import until
from tickwheel.config.settings import Settings

# Postgres ends each answer with this while the client has a transaction open.
_IN_TRANSACTION = b"Z\0\0\0\x05T"
_CLOCK_STEPS = (-400 * 86400, -3600, -30, 30, 3600, 400 * 86400)


class Blow(NamedTuple):
    """A fault to inject. `victim` picks among the possible targets."""

    kind: str
    victim: int
    strength: float  # from 0 to 1: how long it lasts, or how far a clock steps


class Injector:
    def __init__(
        self, cluster: Cluster, add_job: Callable[[Hog | None], Awaitable[object]]
    ) -> None:
        """`add_job` adds a hog, or for None a job that kills its worker."""
        self.faults: list[Fault] = []
        self._cluster = cluster
        self._add_job = add_job
        self._busy: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def inject(self, blow: Blow) -> None:
        await KINDS[blow.kind](self, blow)

    @asynccontextmanager
    async def _noting(
        self, blow: Blow, target: str, hit: Sequence[Member] = ()
    ) -> AsyncIterator[None]:
        began, firsts = time.time(), [len(member.lives) - 1 for member in hit]
        yield
        pids = [life.pid for m, n in zip(hit, firsts, strict=True) for life in m.lives[n:]]
        # A drain excuses a repeat only if an outage has used up all its time.
        if "drain" in blow.kind and time.time() - began < Settings().drain_timeout.total_seconds():
            pids = []
        self.faults.append(Fault(blow.kind, target, began, time.time(), pids))

    @asynccontextmanager
    async def _member(self, blow: Blow) -> AsyncIterator[Member]:
        members = self._cluster.workers if "worker" in blow.kind else self._cluster.nodes
        member = members[blow.victim % len(members)]
        async with self._busy[member.name]:
            await member.ready()
            async with self._noting(blow, member.name, [member]):
                yield member
            await member.ready()

    async def _end(self, blow: Blow, number: signal.Signals, in_transaction: bool = False) -> None:
        async with self._member(blow) as member:
            if in_transaction:
                await _freeze_in_transaction(member, blow.victim % 7)
            async with member.down(number):
                await asyncio.sleep(blow.strength * 5)

    async def _freeze(self, blow: Blow, in_transaction: bool = False) -> None:
        async with self._member(blow) as member:
            if in_transaction:
                await _freeze_in_transaction(member, blow.victim % 7)
            member.process.send(signal.SIGSTOP)
            await asyncio.sleep(_around_a_lease(blow))
            member.process.send(signal.SIGCONT)

    async def _network(
        self, blow: Blow, how: Literal["cut", "stall", "black_hole"], server: str
    ) -> None:
        async with self._member(blow) as member:
            for link in member.links[server]:
                getattr(link, how)()
            await asyncio.sleep(0 if how == "cut" else _around_a_lease(blow))
            for link in member.links[server]:
                link.mend()

    async def _distance(self, blow: Blow) -> None:
        """For all nodes, so that the tenant's owner is among them. It excuses no repeat."""
        links = [link for node in self._cluster.nodes for link in node.links["postgres"]]
        async with self._busy["distance"], self._noting(blow, "postgres"):
            for link in links:
                link.delay = DISTANT
            await asyncio.sleep(10 + blow.strength * 10)
            for link in links:
                link.delay = 0

    async def _postgres(self, blow: Blow, how: Literal["restart", "crash", "failover"]) -> None:
        postgres = self._cluster.postgres
        async with self._busy["postgres"]:
            async with self._noting(blow, "postgres"):
                await (postgres.stop() if how == "restart" else postgres.crash())
                await asyncio.sleep(blow.strength * 3)
                await (postgres.promote() if how == "failover" else postgres.start())
            if how == "failover":
                await postgres.add_standby()

    async def _nats(
        self, blow: Blow, which: Literal["one", "leader", "all"], wipe: bool = False
    ) -> None:
        nats = self._cluster.nats
        async with self._busy["nats"]:
            leader = await nats.stream_leader()
            any_one = nats.servers[blow.victim % len(nats.servers)]
            servers = {"one": [any_one], "leader": [leader], "all": nats.servers}[which]
            async with self._noting(blow, " ".join(s.directory.name for s in servers)):
                await nats.kill(servers, wipe=wipe)
                await asyncio.sleep(blow.strength * 3)
                await nats.start(servers)

    async def _freeze_leader(self, blow: Blow) -> None:
        async with self._busy["nats"]:
            leader = await self._cluster.nats.stream_leader()
            # Whoever is connected to it is cut off until it notices.
            async with self._noting(blow, leader.directory.name, self._cluster.members):
                os.kill(leader.pid, signal.SIGSTOP)
                await asyncio.sleep(_around_a_lease(blow))
                os.kill(leader.pid, signal.SIGCONT)

    async def _step_clock(self, blow: Blow) -> None:
        cluster, n = self._cluster, blow.victim % NODES
        clock, node = cluster.clocks[n], cluster.nodes[n]

        async def has_stepped() -> bool:
            with suppress(OSError):
                async with cluster.http.get(f"{cluster.urls[n]}/healthz") as reply:
                    shown = parsedate_to_datetime(reply.headers["Date"]).timestamp()
                    return abs(shown - time.time() - clock.offset) < 10
            return False

        async with self._busy[node.name], self._noting(blow, node.name):
            clock.set(clock.offset + _CLOCK_STEPS[int(blow.strength * len(_CLOCK_STEPS))])
            await until(f"the clock of {node.name} to step", has_stepped)

    async def _bad_task(self, blow: Blow, hog: Hog | None) -> None:
        """It hits no process: what it may do to its worker is for the rules to say."""
        async with self._noting(blow, "workers"):
            await self._add_job(hog)


def _around_a_lease(blow: Blow) -> float:
    """From too short for anyone to notice to longer than every lease."""
    return 0.5 + blow.strength * (WORKER_LEASE + 4)


async def _freeze_in_transaction(node: Member, skip: int) -> None:
    """Stops a node after a statement, with its locks held and before it has seen the answer."""
    (link,) = node.links["postgres"]

    def on_reply(data: bytes) -> None:
        nonlocal skip
        if data.endswith(_IN_TRANSACTION) and b"BEGIN" not in data and (skip := skip - 1) < 0:
            node.process.send(signal.SIGSTOP)
            link.on_reply = None

    link.on_reply = on_reply
    await until(f"{node.name} to be inside a transaction", lambda: link.on_reply is None)


KINDS: dict[str, Callable[[Injector, Blow], Awaitable[None]]] = {
    "kill-node": partial(Injector._end, number=signal.SIGKILL),
    "kill-node-in-transaction": partial(Injector._end, number=signal.SIGKILL, in_transaction=True),
    "freeze-node": Injector._freeze,
    "freeze-node-in-transaction": partial(Injector._freeze, in_transaction=True),
    "drain-node": partial(Injector._end, number=signal.SIGTERM),
    "kill-worker": partial(Injector._end, number=signal.SIGKILL),
    "freeze-worker": Injector._freeze,
    "drain-worker": partial(Injector._end, number=signal.SIGTERM),
    "restart-postgres": partial(Injector._postgres, how="restart"),
    "crash-postgres": partial(Injector._postgres, how="crash"),
    "fail-over-postgres": partial(Injector._postgres, how="failover"),
    "distant-postgres": Injector._distance,
    "kill-nats": partial(Injector._nats, which="all"),
    "wipe-nats": partial(Injector._nats, which="all", wipe=True),
    "wipe-one-nats": partial(Injector._nats, which="one", wipe=True),
    "kill-stream-leader": partial(Injector._nats, which="leader"),
    "freeze-stream-leader": Injector._freeze_leader,
    **{
        f"{how.replace('_', '-')}-{role}-{server}": partial(
            Injector._network, how=how, server=server
        )
        for how in ("cut", "stall", "black_hole")
        for role, server in (("node", "postgres"), ("node", "nats"), ("worker", "nats"))
    },
    "step-clock": Injector._step_clock,
    "poison": partial(Injector._bad_task, hog=None),
    **{f"{hog}-task": partial(Injector._bad_task, hog=hog) for hog in get_args(Hog)},
}


def draw(seed: int, count: int, kinds: Sequence[str]) -> list[Blow]:
    """Every kind comes once before any comes again."""
    dice = random.Random(f"faults {seed}")
    order: list[str] = []
    while len(order) < count:
        order += dice.sample(kinds, len(kinds))
    return [Blow(kind, dice.randrange(1000), dice.random()) for kind in order[:count]]
