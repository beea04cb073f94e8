"""What a test sees of the fake: the jobs that were made, and a clock to move."""

import asyncio
import math
import threading
import time
import warnings
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from typing import Any, Self, cast
from zoneinfo import ZoneInfo

from msgspec import json

from ...client import diversion
from ...client.answers import Job, Run, decode_payloads
from ...client.arguments import Duration, Time
from ...client.blocking_client import Client
from ...client.calls import Request, Response
from ...client.errors import TickwheelError
from ...domain.problems import Invalid
from ...domain.timing.durations import parse_duration, parse_interval
from ...domain.timing.every import Every
from ...domain.timing.times import parse_time
from ...domain.wire import Outcome
from ..functions import TaskFunction
from ..schedules import scheduled_jobs
from ..steering import Fail, InvalidPayload, Retry, Snooze
from ..worker import Worker
from .api import Api
from .host import Host
from .records import KeptJob
from .timetable import Timetable, whole_milliseconds

# One caller at a time moves the clock. A task that waits for a job moves it within that turn, so
# each depth has a lock of its own.
_turns: ContextVar[tuple["threading.Lock", ...]] = ContextVar("tickwheel_fake_turns", default=())
_DEEPEST = 20
_LONGEST_TURN = 60.0


class Fake:
    """While it is entered, it takes the place of the servers and of `worker` for every client.

    The clock stands at `start`, or at the present, until it is moved. With `raise_errors`, a task's
    exception is raised in the test. One call makes at most `max_runs` runs.
    """

    def __init__(
        self,
        worker: Worker,
        *,
        start: Time | None = None,
        raise_errors: bool = False,
        max_runs: int = 50_000,
    ) -> None:
        if not isinstance(worker, Worker):
            raise TypeError(f"expected a Worker, not {worker!r}")
        self.raise_errors, self.max_runs = raise_errors, max_runs
        self._worker = worker
        now = datetime.now(UTC) if start is None else parse_time(str(start), "start")
        self._zone = getattr(start, "tzinfo", None) or UTC
        self._table = Timetable(now.astimezone(UTC), worker._offers)
        self._api, self._host = Api(self._table), Host(worker)
        self._state, self._turn = threading.RLock(), threading.Lock()
        self._errors: list[BaseException] = []
        self._errors_seen = self._schedules = 0
        self._counts: Counter[str] = Counter()  # the runs of this turn, by task
        self._exits: ExitStack | None = None

    @property
    def now(self) -> datetime:
        """The pretend time, in UTC."""
        return self._table.now

    @property
    def created(self) -> list[Job]:
        """The jobs as they are now, oldest first, without those of the worker's own schedules."""
        with self._state:
            jobs = list(self._table.jobs.values())[self._schedules :]
            return _as_read(list(map(self._api.view, jobs)), Job)

    @property
    def errors(self) -> list[BaseException]:
        """What tasks have raised, but for `Retry`, `Fail` and `Snooze`."""
        self._errors_seen = len(self._errors)
        return list(self._errors)

    def run_due(self) -> list[Run]:
        """Runs what is due, and what falls due by that. Gives the runs, oldest first."""
        return self._host.block(self.arun_due)

    def advance(self, by: Duration | datetime) -> list[Run]:
        """Moves the clock by a duration or to a time, and runs each fire as it falls due."""
        return self._host.block(partial(self.aadvance, by))

    async def arun_due(self) -> list[Run]:
        """`run_due`, with async tasks on the caller's event loop."""
        return await self.aadvance(0)

    async def aadvance(self, by: Duration | datetime) -> list[Run]:
        """`advance`, with async tasks on the caller's event loop."""
        async with self._taking_a_turn():
            before, until = len(self._table.runs), _later(self.now, by, self._zone)
            await self._run(lambda: until)
            return _as_read(self._table.runs[before:], Run)

    def __enter__(self) -> Self:
        if self._exits or self._table.jobs:
            raise RuntimeError("this fake has been entered before: call `fake(worker)` again")
        self._worker._prepare()
        for offer in self._worker._offers.values():
            TaskFunction(offer.function)  # raises what would keep the worker from starting
        with ExitStack() as exits:
            for name, own in (("answer", self._answer), ("awaited_answer", self._awaited_answer)):
                exits.callback(setattr, diversion, name, getattr(diversion, name))
                setattr(diversion, name, own)
            exits.callback(self._host.close)
            for job in scheduled_jobs(self._worker.name, self._worker._offers):
                try:
                    Client().create_many([job])
                except TickwheelError as error:
                    if error.code != "never_fires":  # a worker too starts without it
                        raise
            self._schedules, self._exits = len(self._table.jobs), exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._exits
        with self._exits:
            try:
                if self._host.started:
                    self._host.block(self._host.started.aclose)
            finally:
                self._exits = None
        if unseen := self._errors[self._errors_seen :]:
            message = f"a task raised {unseen[0]!r}: if that is meant, assert on `jobs.errors`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._host.started:
                await self._host.started.aclose()
        finally:
            self.__exit__()

    def _answer(self, request: Request) -> Response:
        if self._api.waits_for(request):
            return self._host.block(partial(self._awaited_answer, request))
        with self._state:
            return self._api.answer(request)

    async def _awaited_answer(self, request: Request) -> Response:
        if wait := self._api.waits_for(request):
            job, seconds = wait
            async with self._taking_a_turn():
                if seconds == math.inf:
                    await self._run(partial(self._table.next_step_of, job), job)
                else:
                    until = self.now + timedelta(seconds=seconds)
                    await self._run(lambda: until, job)
            if request.whole_wait is not None and not job.stored.finished:
                raise self._timed_out(job, seconds)
        with self._state:
            return self._api.answer(request)

    def _timed_out(self, job: KeptJob, seconds: float) -> TimeoutError:
        view = self._api.view(job)
        how = "no wait would end" if seconds == math.inf else f"after {seconds:g} s"
        why = f" ({view.waiting.detail})" if view.waiting else ""
        named = view.name or view.job_id
        return TimeoutError(f"{how} on the fake's clock: the job `{named}` is {view.status}{why}")

    async def _run(self, until: Callable[[], datetime], wanted: KeptJob | None = None) -> None:
        table = self._table
        while not (wanted and wanted.stored.finished):
            with self._state:
                if not table.is_due_by(end := until()):
                    table.now = max(table.now, whole_milliseconds(end))
                    return
            if self._counts.total() >= self.max_runs:
                ((task, runs),) = self._counts.most_common(1)
                raise RuntimeError(
                    f"the fake has stopped after {self.max_runs:,} runs in one call, {runs:,} of"
                    f" them of `{task}`: see whether that task goes on for ever, or move the clock"
                    " less, or raise `max_runs`"
                )
            await self._host.start()
            await self._run_next(end)

    async def _run_next(self, until: datetime) -> None:
        with self._state:
            if not self._table.is_due_by(until):  # a hook or another thread has cancelled it
                return
            attempt = self._table.start_next()
        self._counts[attempt.task] += 1
        outcome = Outcome("FAILED", error="the test has interrupted it", error_code="interrupted")
        try:
            outcome, error = await self._host.run(attempt)
        finally:
            with self._state:
                self._table.finish(attempt, outcome)
        if error is None or (
            isinstance(error, Retry | Fail | Snooze) and not isinstance(error, InvalidPayload)
        ):
            return
        self._errors.append(error)
        # Ctrl-C and `pytest.fail` are meant for the test.
        if self.raise_errors or not isinstance(
            error, Exception | SystemExit | asyncio.CancelledError
        ):
            self._errors_seen = len(self._errors)
            raise error

    @asynccontextmanager
    async def _taking_a_turn(self) -> AsyncIterator[None]:
        if not self._exits:
            raise RuntimeError("the fake is not active: use it within `with fake(worker) as jobs:`")
        if len(outer := _turns.get()) > _DEEPEST:
            raise RuntimeError(f"tasks wait for each other's results more than {_DEEPEST} deep")
        turn, since = outer[-1] if outer else self._turn, time.monotonic()
        while not turn.acquire(blocking=False):
            if time.monotonic() - since > _LONGEST_TURN:
                raise RuntimeError(
                    "the fake runs one task at a time, and another call has kept it for a minute:"
                    " does a task wait for this thread, or for an event loop that this call blocks?"
                )
            await asyncio.sleep(0.001)
        token = _turns.set((*outer, threading.Lock()))
        if not outer:
            self._counts.clear()
        try:
            yield
        finally:
            _turns.reset(token)
            turn.release()


fake = Fake


def _later(now: datetime, by: Duration | datetime, tz: tzinfo) -> datetime:
    """Days, weeks, months and years keep the time of day in `tz`, as they do in `every`."""
    if isinstance(by, datetime):
        if (time := parse_time(str(by), "by").astimezone(UTC)) < now:
            raise Invalid(f"the clock cannot go back: it stands at {now}")
        return time
    given = by.total_seconds() if isinstance(by, timedelta) else by
    with suppress(Invalid):  # less than a second, or a mistake that is told below
        return Every(parse_interval(given, "by"), now, cast(ZoneInfo, tz), 1).next_after(now)
    return now + parse_duration(given, "by")


def _as_read(items: list[Any], kind: Any) -> list[Any]:
    """Copies, as a client would give them."""
    copies: list[Any] = json.decode(json.encode(items), type=list[kind])
    for item in copies:
        decode_payloads(item)
    return copies
