"""The HTTP API as a careful client uses it: each request goes from node to node until answered."""

import asyncio
import itertools
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import aiohttp
from msgspec import Raw, json

from loadtest.children import RunFailed
from loadtest.faults.waiting import PATIENCE
from tickwheel.domain.models import Page

T = TypeVar("T")

_FIRST_TIMEOUT = 2.0


class Reply(NamedTuple):
    status: int
    body: bytes
    sent: float  # the first try
    answered: float
    repeated: bool  # so an earlier try may have taken effect, or may yet


class Api:
    def __init__(self, http: aiohttp.ClientSession, urls: Sequence[str], key: str) -> None:
        self.errors: list[str] = []
        self._http = http
        self._urls = urls
        self._turns = itertools.count()
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    async def ask(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] = {}
    ) -> Reply:
        sent, turn = time.time(), next(self._turns)
        data = None if body is None else json.encode(body)
        timeout, first = _FIRST_TIMEOUT, turn + 1
        while time.time() < sent + PATIENCE:
            url = self._urls[(turn := turn + 1) % len(self._urls)] + path
            try:
                async with (
                    asyncio.timeout(timeout),
                    self._http.request(
                        method, url, data=data, headers={**self._headers, **headers}
                    ) as reply,
                ):
                    answer = await reply.read()
            except TimeoutError:
                timeout *= 1.5
            except aiohttp.ClientError:
                pass
            else:
                if reply.status < 500:
                    return Reply(reply.status, answer, sent, time.time(), turn != first)
                if reply.status != 503:
                    self.errors.append(f"{method} {path} was answered with {reply.status}")
            if turn % len(self._urls) == 0:
                await asyncio.sleep(0.25)
        raise RunFailed(f"no node answered {method} {path} within {PATIENCE:.0f} s")

    async def get(self, path: str, kind: type[T]) -> T:
        return json.decode(succeeded(await self.ask("GET", path)).body, type=kind)

    async def all(self, path: str, kind: type[T]) -> list[T]:
        items: list[T] = []
        query = "limit=1000"
        while True:
            page = await self.get(f"{path}?{query}", Page[Raw])
            items += [json.decode(item, type=kind) for item in page.items]
            if not page.next_cursor:
                return items
            query = f"limit=1000&cursor={page.next_cursor}"


def succeeded(reply: Reply) -> Reply:
    if reply.status >= 300:
        raise RunFailed(f"the API refused a request: {reply.body.decode()}")
    return reply
