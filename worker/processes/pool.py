"""Keeps the children of a worker: starts them for runs that wait, and ends those that idle."""

import asyncio
import contextvars
import logging
import os
import sys
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from ...config.settings import Settings
from ..supervision.parent import LAST_WORDS
from .member import POLL, Died, Member
from .messages import Quit, Setup
from .plan import Plan
from .records import levels

log = logging.getLogger(__name__)

# In seconds.
LONGEST_IDLE = 60.0
LONGEST_START = 60.0
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0
# More would only slow each other down, and short runs are served by the first ones meanwhile.
STARTS_AT_ONCE = max(4, os.cpu_count() or 1)


class Pool:
    """A run gets whichever child is free first. One that gives up leaves its start to the next."""

    def __init__(self, plan: Plan, settings: Settings, most: int) -> None:
        self._plan = plan
        self._settings = settings
        self._most = most
        self._members: set[Member] = set()
        self._idle: dict[Member, asyncio.TimerHandle] = {}
        self._waiting: deque[asyncio.Future[Member | Died]] = deque()
        self._starts: set[asyncio.Task[None]] = set()
        self._endings: set[asyncio.Task[None]] = set()
        self._unborn = 0  # starts that have no process yet
        self._pause = 0.0  # before a start, while they fail
        self._closed = False

    async def take(self) -> Member:
        """Raises `Died` if none can be started. Hand it to `give_back` or `retire`."""
        if self._idle:
            # The last to be used, so that those which are not needed reach their time.
            member, timer = self._idle.popitem()
            timer.cancel()
            return member
        turn: asyncio.Future[Member | Died] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._grow()
        try:
            given = await asyncio.shield(turn)
        except asyncio.CancelledError:
            if not turn.done():
                self._waiting.remove(turn)
            elif isinstance(unused := turn.result(), Member):
                self.give_back(unused)
            raise
        if isinstance(given, Died):
            raise Died(str(given), given.returncode)
        return given

    def give_back(self, member: Member) -> None:
        if self._closed:
            self.retire(member)
        elif self._waiting:
            self._waiting.popleft().set_result(member)
        else:
            loop = asyncio.get_running_loop()
            self._idle[member] = loop.call_later(
                LONGEST_IDLE, self.retire, member, context=contextvars.Context()
            )

    def retire(self, member: Member) -> None:
        """One that still lives may call its hooks."""
        if timer := self._idle.pop(member, None):
            timer.cancel()
        if member in self._members:
            self._spawn(self._end(member), self._endings)

    async def close(self) -> None:
        self._closed = True
        for start in self._starts:
            start.cancel()
        for member in list(self._idle):
            self.retire(member)
        try:
            while tasks := self._starts | self._endings:
                await asyncio.wait(tasks)
        finally:
            while self._members:
                self._members.pop().close()

    def _grow(self) -> None:
        wanted = min(len(self._waiting), 1 if self._pause else STARTS_AT_ONCE)
        while len(self._starts) < wanted and len(self._members) + self._unborn < self._most:
            if self._closed:
                return
            self._unborn += 1
            self._spawn(self._start(), self._starts)

    def _spawn(self, work: Coroutine[Any, Any, None], tasks: set[asyncio.Task[None]]) -> None:
        # It outlives the run that caused it, and must not log in that run's name.
        task = asyncio.create_task(work, context=contextvars.Context())
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: self._grow())

    async def _start(self) -> None:
        await asyncio.sleep(self._pause)
        self._unborn -= 1
        try:
            member = await self._started()
        except Exception as error:
            self._pause = min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
            failure = error if isinstance(error, Died) else Died(str(error))
            if not self._waiting:
                log.error("A child process could not start: %s", failure)
            while self._waiting:
                self._waiting.popleft().set_result(failure)
        else:
            self._pause = 0.0
            self.give_back(member)

    async def _started(self) -> Member:
        member = Member()
        self._members.add(member)
        setup = Setup(self._plan, self._settings, sys.path, sys.argv, levels())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_START):
                    await member.start(setup)
                return member
            threads = "\n".join(await member.family.threads()).rstrip()
            raise Died(f"its imports and hooks took over {LONGEST_START:g} s, at:\n{threads}")
        except BaseException:
            member.strike()
            self.retire(member)
            raise

    async def _end(self, member: Member) -> None:
        member.send(Quit())
        if member.is_alive:
            member.family.note_programs()
        deadline = time.monotonic() + LAST_WORDS
        while member.is_alive and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(POLL / 5)
        if member.is_alive:
            log.warning("Killing process %d, which has not ended by itself", member.family.pid)
        await member.kill()
        self._members.discard(member)
        member.close()
