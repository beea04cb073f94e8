"""Serves a worker's health over HTTP, on the same paths as a node."""

import asyncio
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from prometheus_client import CollectorRegistry, generate_latest

from .health import Health
from .supervisor import Supervisor

# Seconds that a caller gets to send its request, and the supervisor to answer it.
PATIENCE = 5.0


class Reply(NamedTuple):
    status: int
    body: bytes
    media_type: str = "application/json"


async def run_with_port(supervisor: Supervisor, listener: socket.socket) -> int:
    with _Server(Health(supervisor), listener) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            return await supervisor.run()
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, health: Health, listener: socket.socket) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self._health = health
        self._loop = asyncio.get_running_loop()
        self._registry = CollectorRegistry()
        self._registry.register(health)

    def reply_to(self, path: str) -> Reply:
        return asyncio.run_coroutine_threadsafe(self._reply_to(path), self._loop).result(PATIENCE)

    async def _reply_to(self, path: str) -> Reply:
        if path == "/healthz":
            alive = self._health.is_alive()
            return _json(200 if alive else 503, alive=alive)
        if path == "/readyz":
            states = self._health.states()
            ready = "ready" in states
            return _json(200 if ready else 503, ready=ready, processes=states)
        if path == "/metrics":
            return Reply(200, generate_latest(self._registry), "text/plain; version=0.0.4")
        return _json(404, detail="a worker has only /healthz, /readyz and /metrics")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = PATIENCE

    def handle(self) -> None:
        with suppress(ConnectionError):  # a probe may hang up at any time
            super().handle()

    def do_HEAD(self) -> None:
        self._begin_reply()

    def do_GET(self) -> None:
        self.wfile.write(self._begin_reply())

    def _begin_reply(self) -> bytes:
        reply = self.server.reply_to(self.path.partition("?")[0].rstrip("/"))
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.media_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        return reply.body

    def log_message(self, *_: object) -> None:
        """A caller's mistake is told to the caller."""


def _json(status: int, **fields: object) -> Reply:
    return Reply(status, json.dumps(fields).encode())
