"""One node of `tickwheel serve --processes N`. `node_group.py` starts it, as a program."""

import asyncio
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress

from ..actors.node import Node
from ..actors.supervisor import CrashLoop
from ..config.logs import configure_logging
from ..domain.problems import Problem
from ..gateway.siblings import Siblings
from .commands.serve import warn_of_old_aiohttp
from .node_group import Orders
from .node_process import run_node

# Seconds after the drain timeout at which the kernel ends this process: its parent may be gone.
LAST_WORDS = 30

_LINE = 0


def main() -> None:
    try:
        orders: Orders = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    settings = orders.settings
    shared, own = socket.socket(fileno=orders.shared), socket.socket(fileno=orders.own)
    siblings = Siblings(shared, own, orders.ports)

    async def on_ready(_: Node) -> None:
        with suppress(OSError):
            os.write(_LINE, b"!")
        if "webhooks" in settings.roles and own.getsockname()[1] == orders.ports[0]:
            await warn_of_old_aiohttp(None)

    async def on_start(stop: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()

        def on_line_end() -> None:
            loop.remove_reader(_LINE)
            signal.alarm(int(min(settings.drain_timeout.total_seconds(), 1e9)) + LAST_WORDS)
            stop.set()

        loop.add_reader(_LINE, on_line_end)
        await siblings.serve()

    configure_logging(settings)
    try:
        run_node(settings, on_ready, siblings=siblings, on_start=on_start)
    except (Problem, CrashLoop) as problem:
        sys.exit(f"Error: {problem}")


if __name__ == "__main__":
    main()
