"""The public HTTP API, called as cheaply as the harness can."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

import aiohttp
from msgspec import json

from loadtest.children import RunFailed

BATCH = 1000
BATCH_CLIENTS = 3

Job = dict[str, Any]
Maker = Callable[[int, float], Job]  # from a job's number and due time
T = TypeVar("T")


class Api:
    """One tenant's view of one node."""

    def __init__(
        self, session: aiohttp.ClientSession, url: str, key: str, cookie: str = ""
    ) -> None:
        self._session, self.url, self.key = session, url, key
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        if cookie:
            self._headers["Cookie"] = cookie

    async def call(self, path: str, body: object = None) -> bytes:
        method, data = ("GET", None) if body is None else ("POST", json.encode(body))
        async with self._session.request(
            method, self.url + path, data=data, headers=self._headers, allow_redirects=False
        ) as reply:
            content = await reply.read()
        if reply.status >= 300:
            raise RunFailed(f"{method} {path} answered {reply.status}: {content[:300]!r}")
        return content

    async def milliseconds(self, path: str) -> float:
        started = time.perf_counter()
        await self.call(path)
        return (time.perf_counter() - started) * 1000

    async def get(self, path: str) -> Any:
        return json.decode(await self.call(path))

    async def create(self, numbers: range, job: Callable[[int], Job], batch: int = BATCH) -> float:
        """Creates a job for each number, in batches, and gives the seconds that it took."""

        async def send(offset: int) -> None:
            jobs = [job(number) for number in numbers[offset : offset + batch]]
            await self.call("/v1/jobs/batch", {"jobs": jobs})

        return await concurrently(BATCH_CLIENTS, send, range(0, len(numbers), batch))


async def concurrently(
    clients: int, send: Callable[[T], Awaitable[object]], items: Iterable[T]
) -> float:
    """Sends every item, `clients` at a time, and gives the seconds that it took."""
    remaining = iter(items)

    async def client() -> None:
        for item in remaining:
            await send(item)

    started = time.monotonic()
    tasks = [asyncio.create_task(client()) for _ in range(clients)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    return time.monotonic() - started


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def one_off(task: str) -> Maker:
    return lambda number, due: {"type": task, "payload": number, "schedule": {"runAt": moment(due)}}


def sleeping(seconds: float, task: str = "sleep") -> Maker:
    return lambda number, due: one_off(task)(number, due) | {"payload": (number, seconds)}


def with_fields(job: Maker, fields: Callable[[int], Job]) -> Maker:
    return lambda number, due: job(number, due) | fields(number)


def webhook(target: str) -> Maker:
    return lambda number, due: one_off("webhook")(number, due) | {"target": target}
