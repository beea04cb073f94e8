"""Waits that end, so that a run is bounded whatever goes wrong in it."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import TypeVar

from loadtest.children import RunFailed

T = TypeVar("T")

PATIENCE = 90.0


async def until(what: str, probe: Callable[[], object], seconds: float = PATIENCE) -> None:
    """Returns once `probe`, a plain or async function, gives something true."""
    deadline = time.monotonic() + seconds
    while not (await value if inspect.isawaitable(value := probe()) else value):
        if time.monotonic() > deadline:
            raise RunFailed(f"waited {seconds:.0f} s for {what}")
        await asyncio.sleep(0.1)


async def in_thread(work: Callable[[], T]) -> T:
    """When cancelled it lets `work` end first, or a server could start after the clean-up."""
    working = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(working)
    finally:
        await asyncio.wait([working])
