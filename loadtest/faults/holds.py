"""Keeps placing and lifting holds, and keeps a record of those that were acknowledged."""

import asyncio
import random
import time
from collections.abc import Callable

from msgspec import json

from loadtest.faults.api import Api, Reply, succeeded
from loadtest.faults.evidence import HELD_TASK, Held
from tickwheel.domain.holds import ALL_TASKS
from tickwheel.domain.models import WEBHOOK, Hold, Page


class Holds:
    """A try that was given up may take effect late, and no condition on a hold can stop that.

    So each round lifts every hold that it finds. And a hold that has vanished is left out of the
    record if, and only if, a try to lift an earlier one on its task was given up.
    """

    def __init__(self, api: Api, seed: int) -> None:
        self.acknowledged: list[Held] = []
        self._api = api
        self._random = random.Random(f"holds {seed}")
        self._in_doubt: set[str] = set()

    async def run(self, stop: asyncio.Event, widely: Callable[[], bool]) -> None:
        """Holds the one task that is there for it; while `widely` says so, sometimes more."""
        dice = self._random
        while not stop.is_set():
            task = dice.choices((HELD_TASK, WEBHOOK, ALL_TASKS), (6, 1, 1))[0]
            await self._hold(task if widely() else HELD_TASK, dice.uniform(0.5, 3))
            await asyncio.sleep(dice.uniform(1, 3))

    async def lift_all(self) -> None:
        for hold in await self._present():
            await self._lift(hold.task)

    async def _hold(self, task: str, seconds: float) -> None:
        put = succeeded(await self._api.ask("PUT", f"/v1/holds/{task}", {}))
        await asyncio.sleep(seconds)
        placed, looked = json.decode(put.body, type=Hold), time.time()
        stands = any(
            (hold.task, hold.created_at) == (task, placed.created_at)
            for hold in await self._present()
        )
        counts = stands or task not in self._in_doubt
        lift = await self._lift(task)
        if counts:
            self.acknowledged.append(Held(task, put.sent, put.answered, looked, lift.answered))
        await self.lift_all()

    async def _present(self) -> list[Hold]:
        return (await self._api.get("/v1/holds", Page[Hold])).items

    async def _lift(self, task: str) -> Reply:
        reply = await self._api.ask("DELETE", f"/v1/holds/{task}")
        if reply.repeated:
            self._in_doubt.add(task)
        return reply if reply.status == 404 else succeeded(reply)
