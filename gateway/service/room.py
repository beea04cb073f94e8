"""Bounds the memory that large requests and answers take at once. The rest wait, or get a 503."""

import asyncio
from collections import Counter, deque
from typing import Any, NamedTuple

from ...domain.problems import Unavailable

MIB = 1024 * 1024

# While it is worked on, a body or a page takes several times its size.
ROOM_BYTES = 27 * MIB
TENANT_BYTES = 18 * MIB
WAITING_BYTES = 32 * MIB
WAIT_SECONDS = 10.0

# A body up to this size needs no room. A larger one may be a batch, whose jobs weigh more than
# their text.
SMALL_BODY_BYTES = 8 * 1024
_JOBS_BYTES = 256 * 1024
# Nobody knows a page's size before it has been read.
_ITEM_BYTES = 64 * 1024
_PAGE_BYTES = 8 * MIB

_FULL = "the node is busy with other large requests; try again"


class _Waiter(NamedTuple):
    task: asyncio.Task[Any]
    size: int
    admitted: asyncio.Future[None]


class Room:
    """A request is one task, and keeps its room until that ends. No tenant gets all of it."""

    def __init__(self) -> None:
        self._holders: dict[asyncio.Task[Any], tuple[str, int]] = {}
        self._taken: Counter[str] = Counter()
        self._queues: dict[str, deque[_Waiter]] = {}
        self._waiting_bytes = 0

    async def for_body(self, tenant: str, size: int, buffered: int) -> None:
        """`buffered` is how much of the body is in memory while it waits."""
        if size > SMALL_BODY_BYTES:
            await self._take(tenant, size + _JOBS_BYTES, buffered)

    async def for_page(self, tenant: str, items: int) -> None:
        await self._take(tenant, min(items * _ITEM_BYTES, _PAGE_BYTES), SMALL_BODY_BYTES)

    async def _take(self, tenant: str, size: int, buffered: int) -> None:
        task = asyncio.current_task()
        assert task is not None
        if task in self._holders:  # to wait while holding could deadlock
            return
        size = min(size, TENANT_BYTES)
        if tenant not in self._queues and self._fits(tenant, size):
            self._hold(task, tenant, size)
            return
        if self._waiting_bytes + buffered > WAITING_BYTES:
            raise Unavailable(_FULL)
        waiter = _Waiter(task, size, asyncio.get_running_loop().create_future())
        self._queues.setdefault(tenant, deque()).append(waiter)
        self._waiting_bytes += buffered
        try:
            await asyncio.wait_for(waiter.admitted, WAIT_SECONDS)
        except TimeoutError:
            raise Unavailable(_FULL) from None
        finally:
            self._waiting_bytes -= buffered
            self._admit()

    def _fits(self, tenant: str, size: int) -> bool:
        taken = self._taken
        return taken[tenant] + size <= TENANT_BYTES and taken.total() + size <= ROOM_BYTES

    def _hold(self, task: asyncio.Task[Any], tenant: str, size: int) -> None:
        self._holders[task] = tenant, size
        self._taken[tenant] += size
        task.add_done_callback(self._release)

    def _release(self, task: asyncio.Task[Any]) -> None:
        tenant, size = self._holders.pop(task)
        self._taken[tenant] -= size
        if not self._taken[tenant]:
            del self._taken[tenant]
        self._admit()

    def _admit(self) -> None:
        """Each tenant's in their order, beginning with the tenant that holds least."""
        for tenant in sorted(self._queues, key=self._taken.__getitem__):
            queue = self._queues[tenant]
            while queue and (queue[0].admitted.done() or self._fits(tenant, queue[0].size)):
                task, size, admitted = queue.popleft()
                if not admitted.done():
                    self._hold(task, tenant, size)
                    admitted.set_result(None)
            if not queue:
                del self._queues[tenant]
