"""Lets concurrent callers share one statement and one commit.

A batch is whatever is waiting when the previous one ends, so a lone caller never waits.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from ..domain.problems import Unavailable
from .database import Busy
from .stride import Stride

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    def __init__(
        self,
        work: str,
        apply: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        *,
        batch: int = 2000,
        mailbox: int = 20_000,
    ) -> None:
        """`batch` and `mailbox` bound the summed sizes of the items being applied and waiting."""
        self._apply = apply
        self.stride = Stride(work, batch)
        self._mailbox = mailbox
        self._waiting: deque[tuple[Item, int, asyncio.Future[Result]]] = deque()
        self._size = 0
        self._working: asyncio.Task[None] | None = None

    def submit(self, item: Item, size: int = 1) -> asyncio.Future[Result]:
        if self._waiting and self._size + size > self._mailbox:
            raise Unavailable("too many requests are waiting for Postgres; try again")
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, size, result))
        self._size += size
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return result

    async def _work(self) -> None:
        while self._waiting:
            waiting = self._size
            batch = self._take(self.stride.size)
            try:
                with self.stride.taking(waiting - self._size):
                    await self._answer(batch)
            except Unavailable as outage:
                # The rest would only queue up for the same outage.
                for _, result in batch + self._take(self._size):
                    if not result.done():
                        result.set_exception(Unavailable(outage.detail))

    def _take(self, most: int) -> list[tuple[Item, asyncio.Future[Result]]]:
        taken: list[tuple[Item, asyncio.Future[Result]]] = []
        while self._waiting and (not taken or self._waiting[0][1] <= most):
            item, size, result = self._waiting.popleft()
            taken.append((item, result))
            most -= size
            self._size -= size
        return taken

    async def _answer(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            answers = await self._apply([item for item, _ in batch])
        except Exception as error:
            if isinstance(error, Unavailable) and not isinstance(error, Busy):
                raise
            if len(batch) > 1:  # one bad item must not fail the others
                await self._answer(batch[: len(batch) // 2])
                await self._answer(batch[len(batch) // 2 :])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
        else:
            for (_, result), answer in zip(batch, answers, strict=True):
                if not result.done():
                    result.set_result(answer)
