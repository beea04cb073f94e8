"""A node or a worker as a real process, which is started again whenever it ends."""

import asyncio
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

from loadtest.children import Child
from loadtest.faults.evidence import Exit
from loadtest.faults.link import Link
from loadtest.faults.waiting import PATIENCE, until


class Member:
    def __init__(
        self,
        name: str,
        directory: Path,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        links: Mapping[str, Sequence[Link]],
    ) -> None:
        """`links` are its ways to `postgres` and to `nats`."""
        self.name = name
        self.links = links
        self.lives: list[Child] = []
        self.exits: list[Exit] = []
        self._directory = directory
        self._arguments = ["tickwheel.cli", *arguments]
        self._environment = environment
        self._held_down = False

    @property
    def process(self) -> Child:
        return self.lives[-1]

    async def __aenter__(self) -> Self:
        self._start()
        self._keeping = asyncio.create_task(self._keep_up())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._keeping.cancel()
        await self.process.stop(signal.SIGKILL)

    async def ready(self) -> None:
        def is_ready() -> bool:
            output = self.process.output
            said = " is ready at " in output or "Ready for " in output
            return said and self.process.status is None

        await until(f"{self.name} to be ready", is_ready)

    @asynccontextmanager
    async def down(self, number: signal.Signals) -> AsyncIterator[None]:
        """Ends the process with a signal, and starts another when the block ends."""
        self._held_down = True
        await self.process.stop(number, PATIENCE)
        if number != signal.SIGKILL:
            self._note_exit(expected=0)
        yield
        self._start()
        self._held_down = False

    def _start(self) -> None:
        log = self._directory / f"{self.name}.{len(self.lives):02}.log"
        self.lives.append(Child(self._arguments, log, self._environment))

    def _note_exit(self, expected: int | None) -> None:
        if (status := self.process.status) not in (expected, None):
            self.exits.append(Exit(self.name, self.process.pid, status or 0))

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(0.2)
            if not self._held_down and self.process.status is not None:
                self._note_exit(expected=None)
                self._start()
