"""One fault run: start the cluster, hurt it while it works, let it settle, collect the evidence."""

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw

from loadtest.faults.api import succeeded
from loadtest.faults.cluster import NODES, WORKER_LEASE, WORKERS, Cluster
from loadtest.faults.evidence import Evidence, Fault, JobState, Phase
from loadtest.faults.holds import Holds
from loadtest.faults.injector import KINDS, Blow, Injector, draw
from loadtest.faults.orders import Orders
from loadtest.faults.receivers import read_receipts
from loadtest.faults.waiting import until
from loadtest.faults.workload import LIMITS, Workload
from tickwheel.domain.models import DeadLetter, Page, Run

SCENARIOS = ("rolling", "takeover", "storm")

# A storm begins a fault this often, unless too many are under way.
PACE = 3.0
MOST_AT_ONCE = 3
# A takeover is watched for longer than it may take.
TAKEOVER_SECONDS = 12.0
WARM_UP = 4.0
# More fires are ordered than are wanted, since some are cancelled or skipped.
SURPLUS = 1.2
# A backlog is waited for until no attempt has arrived for SILENCE seconds, or SETTLING in all.
SILENCE = 90.0
SETTLING = 600.0
# The process that carries the links was held up for this long: so were all who use them.
STALL = 1.5

_TAKEOVERS = [
    Blow(kind, victim, 0.99)
    for victim, kind in enumerate(
        ("kill-node", "freeze-node", "kill-node-in-transaction", "freeze-node-in-transaction")
    )
]
_ROLLING = [Blow("drain-node", n, 0) for n in range(NODES)]
_ROLLING += [Blow("drain-worker", n, 0) for n in range(WORKERS)]


class Script(NamedTuple):
    seed: int
    faults: int  # in the storm
    fires: int
    scenarios: Sequence[str] = SCENARIOS
    kinds: Sequence[str] = tuple(KINDS)

    def blows(self, scenario: str) -> list[Blow]:
        storm = draw(self.seed, self.faults, self.kinds)
        return {"rolling": _ROLLING, "takeover": _TAKEOVERS, "storm": storm}[scenario]

    @property
    def all_faults(self) -> int:
        return sum(len(self.blows(scenario)) for scenario in self.scenarios)

    @property
    def rate(self) -> float:
        """Fires a second, so that they last about as long as the faults."""
        each = {"rolling": 5.0, "takeover": TAKEOVER_SECONDS, "storm": PACE}
        seconds = sum(WARM_UP + each[name] * len(self.blows(name)) for name in self.scenarios)
        return self.fires * SURPLUS / seconds


# Gets the stage, the faults so far and the fires so far.
Progress = Callable[[str, int, int], None]


class FaultRun:
    def __init__(self, script: Script, directory: Path, progress: Progress) -> None:
        self.evidence = Evidence(limits=LIMITS)
        self._script = script
        self._cluster = Cluster(directory)
        self._progress = progress
        self._stage = "starting"
        self._fires: set[bytes] = set()
        self._last_arrival = 0.0

    async def run(self) -> Evidence:
        cluster, evidence = self._cluster, self.evidence
        async with cluster.running(), asyncio.TaskGroup() as group:
            watching = group.create_task(self._watch())
            for name, cap in LIMITS.items():
                succeeded(await cluster.api.ask("PUT", f"/v1/limits/{name}", cap))
            holds = Holds(cluster.api, self._script.seed)
            evidence.holds = holds.acknowledged
            await self._work_and_hurt(holds)
            self._stage, self._last_arrival = "settling", time.monotonic()
            await self._settle(holds)
            self._stage = "reading history"
            evidence.jobs = await cluster.api.all("/v1/jobs", JobState)
            evidence.receipts = read_receipts(cluster.receipts)
            evidence.runs = await cluster.api.all("/v1/runs", Run)
            evidence.dead_letters = await cluster.api.all("/v1/dead-letters", DeadLetter)
            evidence.exits = [ending for member in cluster.members for ending in member.exits]
            evidence.errors = cluster.api.errors + cluster.tracebacks()
            watching.cancel()
        return evidence

    async def _work_and_hurt(self, holds: Holds) -> None:
        script, stop = self._script, asyncio.Event()
        orders = Orders(self._cluster.api)
        workload = Workload(orders, self._cluster.target, script.seed, script.rate)
        injector = Injector(
            self._cluster,
            lambda hog: orders.create(
                [workload.hog(hog, WORKER_LEASE) if hog else workload.poison()]
            ),
        )
        self.evidence.orders, self.evidence.faults = orders.acknowledged, injector.faults
        async with asyncio.TaskGroup() as group:
            group.create_task(workload.run(stop))
            # The other scenarios measure delays, which wide holds would hide.
            group.create_task(holds.run(stop, widely=lambda: self._stage == "storm"))
            for self._stage in script.scenarios:
                await asyncio.sleep(WARM_UP)
                began = time.time()
                await self._play(self._stage, injector)
                self.evidence.phases.append(Phase(self._stage, began, time.time()))
            self._stage = "finishing"
            await until("enough fires", lambda: workload.fires >= script.fires * SURPLUS, SETTLING)
            stop.set()

    async def _play(self, scenario: str, injector: Injector) -> None:
        room = asyncio.Semaphore(MOST_AT_ONCE if scenario == "storm" else 1)
        pace = {"rolling": 0, "takeover": TAKEOVER_SECONDS, "storm": PACE}[scenario]
        began = time.monotonic()
        async with asyncio.TaskGroup() as group:
            for done, blow in enumerate(self._script.blows(scenario), 1):
                await room.acquire()
                group.create_task(injector.inject(blow)).add_done_callback(lambda _: room.release())
                await asyncio.sleep(max(pace / 2, began + done * pace - time.monotonic()))

    async def _settle(self, holds: Holds) -> None:
        """If it gives up, the checker names the jobs that are left."""
        deadline = time.monotonic() + SETTLING
        while time.monotonic() < min(deadline, self._last_arrival + SILENCE):
            await holds.lift_all()
            if await self._all_finished():
                return
            await asyncio.sleep(0.5)

    async def _all_finished(self) -> bool:
        for status in ("SCHEDULED", "CLAIMED", "RUNNING", "PAUSED") * 2:  # jobs move between them
            page = await self._cluster.api.get(f"/v1/jobs?status={status}&limit=1", Page[Raw])
            if page.items:
                return False
        return True

    async def _watch(self) -> None:
        with self._cluster.receipts.open("rb") as receipts:
            while True:
                # A line begins with `["` and the fire id.
                if arrived := [line[:38] for line in receipts if line.startswith(b'["')]:
                    self._fires.update(arrived)
                    self._last_arrival = time.monotonic()
                self._progress(self._stage, len(self.evidence.faults), len(self._fires))
                before = time.time()
                await asyncio.sleep(0.25)
                if time.time() - before > STALL:
                    pids = [member.process.pid for member in self._cluster.members]
                    self.evidence.stalls.append(Fault("stall", "links", before, time.time(), pids))
