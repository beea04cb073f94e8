"""Child processes whose output goes to a file, and which see none of the caller's installation."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]

_START_SECONDS = 120
_STOP_SECONDS = 30
_POLL_SECONDS = 0.01


class RunFailed(Exception):
    """A run cannot go on. The message says why."""


class Child:
    """`python -m <arguments>`, started at once, in a session that Ctrl-C does not reach."""

    def __init__(
        self, arguments: Sequence[object], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        # Without cached bytecode, which an installed package has, each start takes seconds more.
        foreign = ("TICKWHEEL_", "OTEL_", "PG", "PYTHONDONTWRITEBYTECODE")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        with log.open("wb") as file:
            self._process = subprocess.Popen(
                [sys.executable, "-m", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=CHECKOUT,
                env=inherited | {"PYTHONUNBUFFERED": "1"} | dict(env or {}),
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def status(self) -> int | None:
        """The exit status, once the process has ended."""
        return self._process.poll()

    def send(self, number: signal.Signals) -> None:
        """To a worker's child too, which shares its group."""
        if self.status is None:
            os.killpg(self.pid, number)

    def check(self) -> None:
        """Raises if the process has ended with an error."""
        if self._process.poll():
            raise self._failure(f"ended with status {self._process.returncode}")

    async def logged(self, text: str, seconds: float = _START_SECONDS) -> str:
        """Waits for a line with `text`, and gives the rest of that line."""
        deadline = time.monotonic() + seconds
        while True:
            ended = self._process.poll() is not None
            rest, newline, _ = self.output.partition(text)[2].partition("\n")
            if newline:
                return rest.strip()
            if ended or time.monotonic() > deadline:
                raise self._failure(f"never said {text!r}")
            await asyncio.sleep(_POLL_SECONDS)

    async def stop(
        self, number: signal.Signals = signal.SIGTERM, seconds: float = _STOP_SECONDS
    ) -> None:
        """Signals the process, even a frozen one, and kills it if it does not end in time."""
        self._process.send_signal(number)
        self.send(signal.SIGCONT)
        deadline = time.monotonic() + seconds
        try:
            while self._process.poll() is None and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._process.kill()
            self._process.wait()

    def _failure(self, what: str) -> RunFailed:
        ending = "\n".join(self.output.splitlines()[-15:])
        return RunFailed(f"{self.log.stem} {what}. The end of its output:\n{ending}")
