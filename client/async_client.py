"""The asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, TypeVar

from . import diversion
from .answers import Job
from .arguments import Duration, JobRef
from .base_client import CONNECT_TIMEOUT, BaseClient
from .calls import Call, Listing, NoAnswer, Request, Response
from .methods import add_methods
from .results import result_of

if TYPE_CHECKING:
    from aiohttp import ClientSession

T = TypeVar("T")


class _Sessions(NamedTuple):
    """Calls take turns at 100 connections. Waits would use those up, so each has its own."""

    calls: "ClientSession"
    waits: "ClientSession"


_Keeper: TypeAlias = AsyncGenerator[_Sessions, None]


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

    async def wait(self, job: JobRef, *, timeout: Duration | None = None) -> Job:
        """The job, once it has finished in any way. Raises `TimeoutError` after `timeout`."""
        wait = self._wait(job, timeout)
        while True:
            if isinstance(step := wait.after(await self._send(wait.request())), Job):
                return step
            await asyncio.sleep(step)

    async def result(self, job: JobRef, *, timeout: Duration | None = None) -> Any:
        """Wait for the job's result. Raises `JobFailed`, or `TickwheelError` if it is not whole."""
        return result_of(await self.wait(job, timeout=timeout))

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
        if answer := diversion.awaited_answer:
            return await answer(request)

        import aiohttp

        sessions = await self._open()
        session = sessions.waits if request.waits else sessions.calls
        try:
            async with session.request(
                request.method,
                request.url,
                data=request.body,
                headers=request.headers,
                timeout=aiohttp.ClientTimeout(request.timeout, sock_connect=CONNECT_TIMEOUT),
                allow_redirects=False,
            ) as reply:
                return Response(reply.status, reply.headers.get("Retry-After"), await reply.read())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return NoAnswer(f"cannot connect ({error.__cause__})", maybe_sent=False)
        except TimeoutError:
            return NoAnswer(f"none came within {request.timeout:g} s", maybe_sent=True)
        except aiohttp.ClientError as error:
            return NoAnswer(f"the connection failed ({error})", maybe_sent=True)

    @cached_property
    def _sessions(self) -> dict[asyncio.AbstractEventLoop, tuple[_Sessions, _Keeper]]:
        return {}

    async def _open(self) -> _Sessions:
        """A session belongs to one loop, and Django and test runners start many loops."""
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for other in list(self._sessions):
                if other.is_closed():
                    self._sessions.pop(other, None)
            keeper = _keep_sessions()
            self._sessions[loop] = await anext(keeper), keeper
        return self._sessions[loop][0]


async def _keep_sessions() -> _Keeper:
    """asyncio closes a generator when it is dropped or its loop ends, so `close` is optional."""
    import aiohttp

    async with (
        aiohttp.ClientSession() as calls,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as waits,
    ):
        # aiohttp would send a PUT or DELETE again by itself, also where that is not safe.
        calls._retry_connection = waits._retry_connection = False
        yield _Sessions(calls, waits)


add_methods(AsyncClient, AsyncClient._perform, AsyncClient._pages, awaited=True)
