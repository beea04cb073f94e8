"""Gives a process a wall clock of its own, through libfaketime."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

from loadtest.children import RunFailed


class FalseClock:
    def __init__(self, file: Path, offset: int) -> None:
        self._file = file
        self.set(offset)
        self.environment = {
            "LD_PRELOAD": _library(),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            # A real step of the clock leaves the monotonic one alone, too.
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def set(self, offset: int) -> None:
        """From the next second on, the clock is `offset` seconds ahead."""
        self.offset = offset
        draft = self._file.with_suffix(".draft")
        draft.write_text(f"{offset:+d}\n")
        draft.replace(self._file)


@cache
def _library() -> str:
    if not shutil.which("faketime"):
        raise RunFailed("fault runs need `faketime` to give nodes a wrong clock: install it")
    command = ["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
