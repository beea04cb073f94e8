"""Runs an executor's granted attempts, and keeps their leases.

An attempt is stopped only by its timeout, by the ledger's word, or at the end of a drain. It keeps
its slot until its handler has really returned, and its lease until the ledger has its outcome.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from ...domain.firing.attempt import Attempt
from ...domain.firing.stops import (
    ABORTED,
    CANCELLED_UNASKED,
    CUT_OFF,
    INTERRUPTED,
    Overdue,
    timed_out,
)
from ...domain.wire import Claim, Fire, Outcome, Renew, Report, bounded, claim_of
from .ledger_client import LedgerClient
from .reporter import Reporter
from .tally import Tally

log = logging.getLogger(__name__)

Handler = Callable[[Attempt], Awaitable[Outcome]]

# Seconds by which a timer is late only if the loop was blocked, and that it then gets to catch up.
_BLOCKED = 0.1
_CATCH_UP = 0.1


@dataclass(slots=True, eq=False)
class Run:
    name: str  # of the task
    fire: Fire
    attempt: Attempt
    task: asyncio.Task[None]
    began: float
    renewed: float
    ends: float  # when it should have stopped, by the monotonic clock
    timer: asyncio.TimerHandle | None = None
    stopped: Outcome | None = None


class Runner:
    def __init__(
        self,
        handlers: Mapping[str, Handler],
        ledger: LedgerClient,
        reporter: Reporter,
        lease: float,
        on_free_slot: Callable[[], None],
    ) -> None:
        self.runs: dict[int, Run] = {}  # by fence
        self.tally = Tally({}, dict.fromkeys(handlers, 0.0))
        self._handlers = handlers
        self._ledger = ledger
        self._reporter = reporter
        self._lease = lease
        self._on_free_slot = on_free_slot

    async def launch(self, attempts: list[Attempt], asked: float) -> None:
        """Their leases began no sooner than `asked`, by the monotonic clock."""
        loop, now = asyncio.get_running_loop(), time.monotonic()
        for attempt in attempts:
            fire = attempt.fire
            task = loop.create_task(self._run(attempt))
            self.runs[fire.fence] = Run(
                attempt.task, fire, attempt, task, now, asked, now + fire.timeout
            )
        # Attempts that end without ever waiting are spared the cost of a timer.
        await asyncio.sleep(0)
        spent = time.monotonic() - now
        for attempt in attempts:
            if run := self.runs.get(attempt.fire.fence):
                run.timer = loop.call_later(run.fire.timeout - spent, self._time_out, run)

    async def keep_leases(self) -> None:
        unreported: dict[int, Report] = {}
        while True:
            await asyncio.sleep(self._lease / 14)
            now = time.monotonic()
            aging = [
                claim_of(run.fire)
                for run in self.runs.values()
                if now - run.renewed > self._lease / 6
            ]
            before, unreported = unreported, self._reporter.unanswered()
            aging += [claim_of(unreported[fence]) for fence in unreported.keys() & before.keys()]
            batch = self._reporter.batch
            for start in range(0, len(aging), batch):
                await self._renew(aging[start : start + batch])

    def overdue(self, now: float) -> list[Overdue]:
        """Any thread may call this."""
        return [
            Overdue(
                fence,
                run.name,
                run.fire.job_id,
                run.stopped or timed_out(run.fire.timeout),
                run.ends,
            )
            for fence, run in self.runs.copy().items()
            if run.ends + run.attempt.leeway <= now
        ]

    async def interrupt(self) -> None:
        """Stops every attempt, and waits a second at most for that."""
        for run in self.runs.values():
            _stop(run, INTERRUPTED)
        if self.runs:
            await asyncio.wait([run.task for run in self.runs.values()], timeout=1)

    def give_up(self) -> None:
        """Reports the attempts that have not stopped as if they had."""
        for fence in list(self.runs):
            self._end(fence, INTERRUPTED)

    async def _run(self, attempt: Attempt) -> None:
        try:
            outcome = await self._handlers[attempt.task](attempt)
        except asyncio.CancelledError:
            outcome = CANCELLED_UNASKED  # unless the run was stopped, which `_end` knows
        except Exception as error:
            log.exception("the handler of %s failed", attempt.task)
            outcome = Outcome("FAILED", error=repr(error), error_code="internal_error")
        self._end(attempt.fire.fence, outcome)

    def _end(self, fence: int, outcome: Outcome) -> None:
        if run := self.runs.pop(fence, None):
            if run.timer:
                run.timer.cancel()
            fire, notes = run.fire, run.attempt.notes
            outcome = run.stopped or bounded(outcome)
            self.tally.add(run.name, outcome, time.monotonic() - run.began)
            report = Report(fire.job_id, fire.scheduled_for, fence, outcome)
            self._reporter.finish(report, notes.note() if notes else None)
            self._on_free_slot()

    def _time_out(self, run: Run) -> None:
        outcome = timed_out(run.fire.timeout)
        if time.monotonic() - run.ends > _BLOCKED:
            # The run may have ended in time, with the news still waiting for the loop.
            run.timer = asyncio.get_running_loop().call_later(_CATCH_UP, _stop, run, outcome)
        else:
            _stop(run, outcome)

    async def _renew(self, claims: list[Claim]) -> None:
        asked = time.monotonic()
        verdicts = await self._ledger.insist("renew", Renew(claims))
        again = set(verdicts.again)
        for claim in claims:
            if claim.fence not in again and (run := self.runs.get(claim.fence)):
                run.renewed = asked
        for fences, outcome in ((verdicts.stop, ABORTED), (verdicts.refused, CUT_OFF)):
            for fence in fences:
                if run := self.runs.get(fence):
                    run.ends = min(run.ends, time.monotonic())
                    _stop(run, outcome)


def _stop(run: Run, outcome: Outcome) -> None:
    if run.stopped is None:
        run.stopped = run.attempt.stopped = outcome
        run.task.cancel()
