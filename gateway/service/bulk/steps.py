"""Cuts a request's work into short transactions. After a failure, asking again does the rest."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from ....domain.callers import Call
from ....store.database import Busy, Database
from ....store.session import Session
from ..access import writer

P = ParamSpec("P")
T = TypeVar("T")

# How many of a node's connections one tenant's steps may have.
TURNS = 2
# A step that has waited too long for a lock is tried so many times in all.
TRIES = 3


class Steps:
    """Those of one request. With `resting`, each is followed by a pause of its own length."""

    def __init__(self, db: Database, turns: asyncio.Semaphore, *, resting: bool) -> None:
        self._db = db
        self._turns = turns
        self._resting = resting
        self._took = 0.0

    async def take(
        self,
        work: Callable[Concatenate[Session, P], Awaitable[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        async def attempt() -> T:
            await asyncio.sleep(self._took if self._resting else 0)
            async with self._turns:
                began = time.monotonic()
                async with self._db.transaction() as session:
                    value = await work(session, *args, **kwargs)
                self._took = time.monotonic() - began
            return value

        for _ in range(TRIES - 1):
            with suppress(Busy):
                return await attempt()
        return await attempt()


class Stepper:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, TURNS))

    def steps(self, call: Call, *, resting: bool) -> Steps:
        """Refuses a read-only key."""
        return Steps(self._db, self._turns[writer(call).tenant], resting=resting)
