"""Serves HTTP on the node's socket. On stop it accepts no more, and answers what it has begun."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ..service.service import Service
from .app import Metrics, Readiness, create_app
from .connection import Connection

DRAIN_SECONDS = 10
# Longer than the idle time of common proxies and clients, so that they close first and never
# send a request into a connection that is closing.
KEEP_ALIVE_SECONDS = 95


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the node, which stops its actors in order."""
        yield


class HttpServer:
    """Without `api` it serves only `/healthz`, `/readyz` and `/metrics`."""

    def __init__(
        self,
        service: Service,
        sock: socket.socket,
        readiness: Readiness,
        metrics: Metrics,
        *,
        api: bool,
        trace_url: str | None,
    ) -> None:
        self._socket = sock
        self._config = uvicorn.Config(
            create_app(service, readiness, metrics, api=api, trace_url=trace_url),
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )

    async def run(self, stop: asyncio.Event) -> None:
        server = _Uvicorn(self._config)
        async with asyncio.TaskGroup() as group:
            # uvicorn closes the socket that it is given, and a restart needs it again.
            group.create_task(server.serve([self._socket.dup()]))
            await stop.wait()
            # Else the port would go on taking connections that nobody answers.
            self._socket.close()
            server.should_exit = True
