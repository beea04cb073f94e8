"""CPU time and memory of the processes that take part in a run."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

POSTGRES, NATS, NODES, WORKERS, HARNESS = PARTS = "Postgres", "NATS", "nodes", "workers", "harness"


class Meter:
    """CPU seconds by part, from its making until `stop`."""

    def __init__(self, pids: Mapping[str, Sequence[int]]) -> None:
        self._pids = pids
        self._before = self._read()
        self._started = time.monotonic()
        self.cpu: dict[str, float] = {}
        self.seconds = 0.0

    def stop(self) -> None:
        self.cpu = {part: spent - self._before[part] for part, spent in self._read().items()}
        self.seconds = time.monotonic() - self._started

    @property
    def total(self) -> float:
        """Without the harness."""
        return sum(spent for part, spent in self.cpu.items() if part != HARNESS)

    def _read(self) -> dict[str, float]:
        return {
            part: sum(map(_family_cpu if part in (POSTGRES, WORKERS) else _own_cpu, pids))
            for part, pids in self._pids.items()
        }


def _own_cpu(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _family_cpu(pid: int) -> float:
    """With the children that have ended, such as autovacuum's workers."""
    parent = psutil.Process(pid)
    while True:
        before = parent.cpu_times()
        ended = before.children_user + before.children_system
        with suppress(psutil.NoSuchProcess):
            living = sum(_own_cpu(child.pid) for child in parent.children())
            after = parent.cpu_times()
            # Otherwise a child ended meanwhile, and was counted twice or not at all.
            if after.children_user + after.children_system == ended:
                return after.user + after.system + ended + living


def megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def peak_megabytes(pid: int) -> float:
    """The most that the process has had resident. Only Linux knows; elsewhere, what it has now."""
    with suppress(FileNotFoundError):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return megabytes(pid)
