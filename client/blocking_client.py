"""The blocking client."""

import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from . import diversion
from .answers import Job
from .arguments import Duration, JobRef
from .base_client import CONNECT_TIMEOUT, BaseClient
from .calls import Call, Listing, NoAnswer, Request, Response
from .methods import add_methods
from .results import result_of

if TYPE_CHECKING:
    from urllib3 import PoolManager

T = TypeVar("T")

KEPT_CONNECTIONS = 32


class Client(BaseClient):
    """Tickwheel's API. One client can serve all of a program's threads, and survives a fork."""

    _pool: "tuple[int, PoolManager] | None" = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close idle connections. A later call opens new ones."""
        self._pool = None  # urllib3 closes a pool's sockets as the last reference to it goes

    def wait(self, job: JobRef, *, timeout: Duration | None = None) -> Job:
        """The job, once it has finished in any way. Raises `TimeoutError` after `timeout`."""
        wait = self._wait(job, timeout)
        while True:
            if isinstance(step := wait.after(self._send(wait.request())), Job):
                return step
            time.sleep(step)

    def result(self, job: JobRef, *, timeout: Duration | None = None) -> Any:
        """Wait for the job's result. Raises `JobFailed`, or `TickwheelError` if it is not whole."""
        return result_of(self.wait(job, timeout=timeout))

    def _perform(self, call: Call[T]) -> T:
        tries = self._tries(call)
        while True:
            reply = self._send(tries.request)
            if isinstance(reply, Response) and reply.succeeded:
                return tries.value(reply)
            time.sleep(tries.wait_after(reply))

    def _pages(self, first: Listing[T]) -> Iterator[T]:
        rest: Listing[T] | None = first
        while rest:
            page = self._perform(rest.page)
            yield from page.items
            rest = rest.after(page)

    def _send(self, request: Request) -> Response | NoAnswer:
        if answer := diversion.answer:
            return answer(request)

        import urllib3
        from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError

        # A forked child that used its parent's sockets would read its parent's answers.
        pool = self._pool
        if pool is None or pool[0] != os.getpid():
            pool = self._pool = os.getpid(), urllib3.PoolManager(maxsize=KEPT_CONNECTIONS)
        try:
            reply = pool[1].urlopen(
                request.method,
                request.url,
                body=request.body,
                headers=request.headers,
                timeout=urllib3.Timeout(request.timeout, min(CONNECT_TIMEOUT, self._timeout)),
                retries=False,
                redirect=False,
            )
        except ConnectTimeoutError as error:  # a refusal and an unknown host are of this class too
            return NoAnswer(f"cannot connect ({error.__cause__})", maybe_sent=False)
        except ReadTimeoutError:
            return NoAnswer(f"none came within {request.timeout:g} s", maybe_sent=True)
        except HTTPError as error:
            return NoAnswer(f"the connection failed ({error.args[-1]})", maybe_sent=True)
        return Response(reply.status, reply.headers.get("Retry-After"), reply.data)


add_methods(Client, Client._perform, Client._pages, awaited=False)
