"""The process of `tickwheel serve --processes N`: it holds the port, and keeps N nodes running.

A child's stdin is its line to this process. It gets its `Orders` there, and sends a byte when it is
ready. When the line ends it drains, so that happens too if this process is killed.
"""

import asyncio
import logging
import pickle
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ..actors.supervisor import CrashLoop, pause
from ..config.settings import Settings
from ..gateway.http.listener import listen

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.25
# So many failures in a row, each within so many seconds of the start, end the command.
MOST_FAILURES = 5
HEALTHY_AFTER = 60.0

_CHILD = (sys.executable, "-Pm", f"{__package__}.node_child")


class Orders(NamedTuple):
    settings: Settings
    shared: int  # the descriptors of two listening sockets
    own: int
    ports: list[int]  # of each child's own


class NodeGroup:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._children: dict[asyncio.subprocess.Process, socket.socket] = {}
        self._sockets = ExitStack()
        self._stop = asyncio.Event()
        self._ready = asyncio.Event()
        self._signals = 0

    async def run(self) -> int:
        """Until SIGINT or SIGTERM. Gives the exit status, or raises `CrashLoop`."""
        settings = self._settings
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        with self._sockets as sockets:
            shared = sockets.enter_context(listen(settings.host, settings.port))
            own = [sockets.enter_context(listen("127.0.0.1", 0)) for _ in range(settings.processes)]
            ports = [each.getsockname()[1] for each in own]
            first, *rest = [Orders(settings, shared.fileno(), each.fileno(), ports) for each in own]
            # A mistake in the settings, or a wait for the schema, is told once, by the first.
            places = [asyncio.create_task(self._keep_running(first))]
            ready = asyncio.create_task(self._ready.wait())
            await asyncio.wait([*places, ready], return_when=asyncio.FIRST_COMPLETED)
            places += [asyncio.create_task(self._keep_running(orders)) for orders in rest]
            await asyncio.wait(places)
        return max(await asyncio.gather(*places))

    def _on_signal(self) -> None:
        log.info("stopping all processes")
        self._signals += 1
        self._drain()
        if self._signals > 1:
            for child in self._children:
                with suppress(ProcessLookupError):
                    child.kill()

    def _drain(self) -> None:
        self._stop.set()
        # Else the port would go on taking connections that nobody answers.
        self._sockets.close()
        for line in self._children.values():
            with suppress(OSError):
                line.shutdown(socket.SHUT_WR)

    async def _keep_running(self, orders: Orders) -> int:
        """One place for a process. When it is given up, so are the others."""
        failures = 0
        try:
            while not self._stop.is_set():
                began = time.monotonic()
                pid, status = await self._run_child(orders)
                how = f"died of signal {-status}" if status < 0 else f"exited with status {status}"
                # A service manager signals children too, and one may not be handling that yet.
                if self._stop.is_set() and (self._signals > 1 or status == -signal.SIGTERM):
                    break
                if self._stop.is_set() or not self._ready.is_set():
                    if status < 0:
                        log.error("process %d %s", pid, how)
                    return 128 - status if status < 0 else status
                failed = status and time.monotonic() - began < HEALTHY_AFTER
                if (failures := failures + 1 if failed else 0) == MOST_FAILURES:
                    raise CrashLoop(f"a process failed {failures} times in a row: the last {how}")
                log.warning("process %d %s; starting another", pid, how)
                await pause(FIRST_PAUSE * 2**failures, self._stop)
            return 0
        finally:
            self._drain()

    async def _run_child(self, orders: Orders) -> tuple[int, int]:
        loop = asyncio.get_running_loop()
        line, theirs = socket.socketpair()
        with line:
            with theirs:
                # In a session of its own, so that Ctrl-C reaches only this process.
                child = await asyncio.create_subprocess_exec(
                    *_CHILD,
                    stdin=theirs.fileno(),
                    pass_fds=(orders.shared, orders.own),
                    start_new_session=True,
                )
            self._children[child] = line
            line.setblocking(False)
            with suppress(OSError):
                await loop.sock_sendall(line, pickle.dumps(orders))
                if self._stop.is_set():
                    line.shutdown(socket.SHUT_WR)
                if await loop.sock_recv(line, 1):
                    self._ready.set()
            status = await child.wait()
            del self._children[child]
        return child.pid, status
