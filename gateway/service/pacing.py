"""Keeps a request's long computation from holding the loop, which has fires to start."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

# Short, since each statement of a commit that is under way waits for the loop too.
_TURN = 0.002


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Gives way whenever making the items and working on them has taken a turn's seconds."""
    until = time.monotonic() + _TURN
    for item in items:
        yield item
        if time.monotonic() > until:
            await asyncio.sleep(0)
            until = time.monotonic() + _TURN
