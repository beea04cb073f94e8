"""Runs actors, restarts those that crash, and stops them in order.

A crashed actor starts again after a growing pause. One that crashes too often takes the whole
process down, since something outside must then look at it. An outage of Postgres or NATS is no
crash: an actor that lets `Unavailable` escape is simply run again until the outage is over.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from ..domain.problems import Unavailable

log = logging.getLogger(__name__)

RESTART_BUDGET = 8
BUDGET_PERIOD = 60.0
OUTAGE_PAUSE = 0.25


class Actor(Protocol):
    async def run(self, stop: asyncio.Event) -> None:
        """Works until `stop` is set, then winds down and returns."""


class CrashLoop(Exception):
    """An actor used up its restart budget."""


async def supervise(stages: Sequence[Sequence[Actor]], stop: asyncio.Event) -> None:
    """Runs all actors until `stop` is set. Each stage has ended before the next is told to."""
    try:
        async with asyncio.TaskGroup() as group:
            running = []
            for stage in stages:
                stage_stop = asyncio.Event()
                tasks = [group.create_task(_keep_running(actor, stage_stop)) for actor in stage]
                running.append((stage_stop, tasks))
            await stop.wait()
            for stage_stop, tasks in running:
                stage_stop.set()
                await asyncio.gather(*tasks)
    except* CrashLoop as crashes:
        raise crashes.exceptions[0] from None


async def pause(seconds: float, wake: asyncio.Event) -> bool:
    """Sleeps until `wake` is set, `seconds` at most. Says whether it is set."""
    try:
        async with asyncio.timeout(seconds):
            return await wake.wait()
    except TimeoutError:
        return False


async def _keep_running(actor: Actor, stop: asyncio.Event) -> None:
    name = type(actor).__name__
    crashes: deque[float] = deque()
    while not stop.is_set():
        try:
            await actor.run(stop)
        except* Unavailable:
            await pause(OUTAGE_PAUSE, stop)
        except* Exception:
            crashes.append(time.monotonic())
            while crashes[0] < crashes[-1] - BUDGET_PERIOD:
                crashes.popleft()
            log.exception("%s crashed", name)
            if len(crashes) > RESTART_BUDGET:
                message = f"{name} crashed {len(crashes)} times within {BUDGET_PERIOD:.0f} s"
                raise CrashLoop(message) from None
            await pause(0.02 * 2 ** len(crashes), stop)
