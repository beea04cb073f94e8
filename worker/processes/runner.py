"""Runs one task's attempts in the pool's children, and kills a child whose attempt has to stop.

It returns only once such a child is dead, so no retry runs beside the attempt that it repeats.
"""

import asyncio
import time

from ...domain.firing.attempt import Attempt
from ...domain.firing.stops import INTERRUPTED
from ...domain.wire import Outcome
from ..run_logs import current_run
from ..runner import log_failure, log_stop
from ..shutdown import Shutdown
from .family import in_tasks
from .member import Died, Member
from .messages import Stop
from .pool import Pool
from .sizes import MB, format_size

# Seconds in which a task may heed `ctx.cancelled`. The end of a drain waits one second in all.
NOTICE = 0.5
# Seconds after which a child that is still not dead counts as stuck.
LEEWAY = 5.0
# Seconds between looks for programs whose memory counts. Each look reads the whole process table.
CENSUS = 1.0
# What earlier runs may have left in a child: a share of the limit, or bytes if there is none.
LEAK_SHARE = 0.1
LEAK_BYTES = 256 * MB


class ProcessRunner:
    def __init__(
        self, pool: Pool, max_memory: int | None, shutdown: Shutdown, *, keep_log: bool
    ) -> None:
        self._pool = pool
        self._limit = max_memory
        self._most_leaked = max_memory * LEAK_SHARE if max_memory else LEAK_BYTES
        self._shutdown = shutdown
        self._keep_log = keep_log

    async def handle(self, attempt: Attempt) -> Outcome:
        current_run.set((attempt, self._keep_log))
        attempt.leeway = LEEWAY
        try:
            member, leaked = await self._take()
        except Died as death:
            text = f"no child process could start: {death}"
            return await self._failed(attempt, text, "process_not_started", death)
        except asyncio.CancelledError:
            log_stop(attempt, None, "It was still waiting for a child process to start")
            raise
        is_reusable = False
        try:
            outcome = await self._run(member, attempt, leaked)
            is_reusable = member.is_alive and _leaked(member) <= self._most_leaked
            return outcome
        except asyncio.CancelledError:
            await _stop(member, attempt)
            raise
        finally:
            (self._pool.give_back if is_reusable else self._pool.retire)(member)

    async def _take(self) -> tuple[Member, int]:
        while True:
            member = await self._pool.take()
            if not member.is_used:
                return member, 0
            if member.is_alive and (leaked := _leaked(member)) <= self._most_leaked:
                return member, leaked
            self._pool.retire(member)

    async def _run(self, member: Member, attempt: Attempt, leaked: int) -> Outcome:
        limit, counted = self._limit, time.monotonic()
        if limit and member.fresh_memory > limit:
            return await self._too_large(attempt, member.fresh_memory, " before the task began")
        member.begin(attempt)
        shared = 0  # what forks count more than once. To learn it holds up the loop, so it is kept
        while not await member.wait():
            if limit and (rough := member.family.memory()) - shared > limit + leaked:
                if (used := member.family.memory(exact=True)) > limit + leaked:
                    await member.kill()
                    return await self._too_large(attempt, used, " and was killed")
                shared = rough - used
            # After measuring: a program that is just being started shows its parent's memory.
            if limit and time.monotonic() - counted > CENSUS:
                member.family.note_programs()
                counted, shared = time.monotonic(), 0
        if member.answer.done():
            outcome: Outcome = member.answer.result().outcome
            return outcome
        death = await member.death()
        return await self._failed(attempt, str(death), "process_died", death)

    async def _too_large(self, attempt: Attempt, used: int, when: str) -> Outcome:
        limit = format_size(self._limit or 0)
        text = f"its process used {format_size(used)}{when}: its `max_memory` is {limit}"
        return await self._failed(attempt, text, "out_of_memory")

    async def _failed(
        self, attempt: Attempt, text: str, code: str, death: Died | None = None
    ) -> Outcome:
        if death and await self._shutdown.explains(death):
            return INTERRUPTED
        outcome = Outcome("FAILED", error=text, error_code=code)
        log_failure(attempt, outcome, None)
        return outcome


def _leaked(member: Member) -> int:
    return max(0, member.family.memory() - member.fresh_memory)


async def _stop(member: Member, attempt: Attempt) -> None:
    """The child is killed even if the task returns, since programs of the attempt may go on."""
    where = ""
    try:
        member.family.note_programs()
        member.send(Stop(attempt.stopped))
        await asyncio.wait([member.answer], timeout=NOTICE)
        if not member.answer.done():
            where = in_tasks(await member.family.threads())
    finally:
        await member.kill()
    if not member.answer.done():  # or else the child has logged it
        log_stop(attempt, None, "Its process was killed" + (where and f" at:\n{where}"))
