"""A node or a worker as a real process, which is started again whenever it ends."""

import asyncio
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

from loadtest.faults.evidence import Exit
from loadtest.faults.link import Link
from loadtest.faults.waiting import in_thread, until

_CHECKOUT = Path(__file__).parents[2]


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
        self.log = directory / f"{name}.log"
        self.pids: list[int] = []  # of each start
        self.exits: list[Exit] = []
        self._command = [sys.executable, "-m", "tickwheel.cli", *arguments]
        self._environment = environment
        self._held_down = False

    async def __aenter__(self) -> Self:
        self._start()
        self._keeping = asyncio.create_task(self._keep_up())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._keeping.cancel()
        self._process.kill()
        await in_thread(self._process.wait)

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    async def ready(self) -> None:
        await until(f"{self.name} to be ready (see {self.log})", self._is_ready)

    @asynccontextmanager
    async def down(self, number: signal.Signals) -> AsyncIterator[None]:
        """Ends the process with a signal, and starts another when the block ends."""
        self._held_down = True
        self.send(number)
        self.send(signal.SIGCONT)
        await until(f"{self.name} to end", lambda: self._process.poll() is not None)
        if number != signal.SIGKILL and self._process.returncode:
            self._note_exit()
        yield
        self._start()
        self._held_down = False

    def _is_ready(self) -> bool:
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            text = log.read()
        return self._process.poll() is None and (b" is ready at " in text or b"Ready for " in text)

    def _start(self) -> None:
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                self._command,
                cwd=_CHECKOUT,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pids.append(self._process.pid)

    def _note_exit(self) -> None:
        self.exits.append(Exit(self.name, self._process.pid, self._process.returncode))

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(0.2)
            if not self._held_down and self._process.poll() is not None:
                self._note_exit()
                self._start()
