"""Runs a node as the whole process: its event loop, its signals and its garbage collector."""

import asyncio
import gc
import logging
import signal
from collections.abc import Awaitable, Callable

import uvloop

from ..actors.node import Node
from ..config.settings import Settings
from ..config.telemetry import tracing
from ..gateway.siblings import Siblings

log = logging.getLogger(__name__)


def run_node(
    settings: Settings,
    on_ready: Callable[[Node], Awaitable[None]] | None = None,
    *,
    siblings: Siblings | None = None,
    on_start: Callable[[asyncio.Event], Awaitable[None]] | None = None,
) -> None:
    """Runs a node until SIGINT or SIGTERM, then drains it. A second signal ends it at once.

    `on_start` gets the event that drains it too, and does not count as a signal.
    """

    async def main() -> None:
        node, stop, signalled = Node(settings, siblings), asyncio.Event(), False

        def on_signal() -> None:
            nonlocal signalled
            if signalled:
                running.cancel()
            signalled = True
            log.info("stopping")
            stop.set()

        async def when_ready() -> None:
            await node.ready.wait()
            # What start-up made stays for good, so the collector need not look at it again.
            gc.freeze()
            if on_ready:
                await on_ready(node)

        if on_start:
            await on_start(stop)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        try:
            async with asyncio.TaskGroup() as group:
                running = group.create_task(node.run(stop))
                waiting = group.create_task(when_ready())
                running.add_done_callback(lambda _: waiting.cancel())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    gc.set_threshold(20_000)
    with tracing("tickwheel"):
        uvloop.run(main())
