"""The asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

from .base_client import CONNECT_TIMEOUT, BaseClient
from .calls import Call, Listing, NoAnswer, Request, Response
from .methods import add_methods

if TYPE_CHECKING:
    from aiohttp import ClientSession

T = TypeVar("T")

_Keeper: TypeAlias = AsyncGenerator["ClientSession", None]


class AsyncClient(BaseClient):
    """Tickwheel's API for asyncio. One client can serve any number of tasks and event loops."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close this event loop's connections. A later call opens new ones."""
        if kept := self._sessions.pop(asyncio.get_running_loop(), None):
            await kept[1].aclose()

    async def _perform(self, call: Call[T]) -> T:
        tries = self._tries(call)
        while True:
            reply = await self._send(tries.request)
            if isinstance(reply, Response) and reply.succeeded:
                return tries.value(reply)
            await asyncio.sleep(tries.wait_after(reply))

    async def _pages(self, first: Listing[T]) -> AsyncIterator[T]:
        rest: Listing[T] | None = first
        while rest:
            page = await self._perform(rest.page)
            for item in page.items:
                yield item
            rest = rest.after(page)

    async def _send(self, request: Request) -> Response | NoAnswer:
        import aiohttp

        session = await self._session()
        timeout = self._timeout + request.extra_time
        try:
            async with session.request(
                request.method,
                request.url,
                data=request.body,
                headers=request.headers,
                timeout=aiohttp.ClientTimeout(timeout, sock_connect=CONNECT_TIMEOUT),
                allow_redirects=False,
            ) as reply:
                return Response(reply.status, reply.headers.get("Retry-After"), await reply.read())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return NoAnswer(f"cannot connect ({error.__cause__})", maybe_sent=False)
        except TimeoutError:
            return NoAnswer(f"none came within {timeout:g} s", maybe_sent=True)
        except aiohttp.ClientError as error:
            return NoAnswer(f"the connection failed ({error})", maybe_sent=True)

    @cached_property
    def _sessions(self) -> dict[asyncio.AbstractEventLoop, tuple["ClientSession", _Keeper]]:
        return {}

    async def _session(self) -> "ClientSession":
        """A session belongs to one loop, and Django and test runners start many loops."""
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for other in list(self._sessions):
                if other.is_closed():
                    self._sessions.pop(other, None)
            keeper = _keep_session()
            self._sessions[loop] = await anext(keeper), keeper
        return self._sessions[loop][0]


async def _keep_session() -> _Keeper:
    """asyncio closes a generator when it is dropped or its loop ends, so `close` is optional."""
    import aiohttp

    async with aiohttp.ClientSession() as session:
        # aiohttp would send a PUT or DELETE again by itself, also where that is not safe.
        session._retry_connection = False
        yield session


add_methods(AsyncClient, AsyncClient._perform, AsyncClient._pages, awaited=True)
