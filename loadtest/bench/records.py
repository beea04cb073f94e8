"""How a task or receiver tells the harness when it saw each fire, at almost no cost.

A record is two doubles: the number that the job carried as its payload, and the time. Each process
appends to a file of its own, so the harness counts records by the files' sizes alone.
"""

import asyncio
import os
import time
from array import array
from pathlib import Path

DIRECTORY_VARIABLE = "BENCH_RECORDS"
TASKS_VARIABLE = "BENCH_TASKS"
# What a row measures, and the stored backlog that runs beside it.
MEASURED, STOCK = "measured", "stock"
CREATED = "created"  # when a producer began to create each job
READY = "Ready for"  # as a Tickwheel worker says it

_RECORD_BYTES = 16
_FLUSH_SECONDS = 0.1
_NOTICE_SECONDS = 0.4


def announce_start() -> float:
    """Tells the harness when this program will begin, in time for it to start the meter."""
    print(READY, start := time.time() + _NOTICE_SECONDS)
    return start


def _own_file(stream: str) -> Path:
    return Path(os.environ[DIRECTORY_VARIABLE]) / f"{stream}-{os.getpid()}.records"


class Recorder:
    def __init__(self, stream: str = MEASURED) -> None:
        self._file = _own_file(stream)
        self._values = array("d")

    def note(self, number: int) -> None:
        if not self._values:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        self._values.append(number)
        self._values.append(time.time())

    def flush(self) -> None:
        with self._file.open("ab") as file:
            self._values.tofile(file)
        del self._values[:]


class BlockingRecorder:
    """For a process without an event loop, or one that forks: it writes each record at once."""

    def __init__(self, stream: str = MEASURED) -> None:
        self._file = _own_file(stream).open("ab", buffering=0)

    def note(self, number: int) -> None:
        self._file.write(array("d", (number, time.time())))


class Records:
    """The harness's side: what the processes have recorded since this was made."""

    def __init__(self, directory: Path, stream: str = MEASURED) -> None:
        self._directory, self._pattern = directory, f"{stream}-*.records"
        self._skipped = self._sizes()

    def count(self) -> int:
        return (sum(self._sizes().values()) - sum(self._skipped.values())) // _RECORD_BYTES

    def by_process(self) -> "list[array[float]]":
        """Numbers and times, alternating."""
        return [
            array("d", file.read_bytes()[self._skipped.get(file, 0) : size])
            for file, size in self._sizes().items()
        ]

    def pairs(self) -> list[tuple[float, float]]:
        """The number and the time of each record."""
        return [pair for v in self.by_process() for pair in zip(v[::2], v[1::2], strict=True)]

    def _sizes(self) -> dict[Path, int]:
        files = self._directory.glob(self._pattern)
        return {file: file.stat().st_size // _RECORD_BYTES * _RECORD_BYTES for file in files}
