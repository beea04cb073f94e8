"""Tells whether a task failed only because the signal that stops the worker hit its programs too.

systemd signals every process of a service, and a terminal every process of its group.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress

# SIGHUP, SIGINT and SIGTERM: as Python gives them, and as a shell does.
_ENDED_BY_SIGNAL = (-1, -2, -15, 129, 130, 143)
# Seconds by which a program's end may be noticed before the worker's own signal.
_LEAD = 1.0


class Shutdown:
    def __init__(self, begun: asyncio.Event, reached_everyone: Callable[[], bool]) -> None:
        self._begun = begun
        self._reached_everyone = reached_everyone

    async def explains(self, error: BaseException) -> bool:
        if (status := _exit_status(error)) is None:
            return False
        if status in _ENDED_BY_SIGNAL:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._begun.wait(), _LEAD)
            return self._begun.is_set()
        # A program may catch the signal, and exit with a status of its own.
        return self._reached_everyone()


def _exit_status(error: BaseException) -> int | None:
    """Of the program whose end is this error, or is among its causes."""
    errors, seen = [error], set()
    while errors:
        if id(error := errors.pop()) in seen:
            continue
        seen.add(id(error))
        status = -15 if isinstance(error, BrokenExecutor) else getattr(error, "returncode", None)
        if isinstance(status, int):
            return status
        if cause := error.__cause__ or error.__context__:
            errors.append(cause)
        if isinstance(error, BaseExceptionGroup):
            errors += error.exceptions
    return None
