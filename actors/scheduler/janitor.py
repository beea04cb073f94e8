"""Keeps the database the same size for years: partitions, retention, the archive and vacuum.

One node at a time has the duty, but every chore is safe should two do it at once. A chore that
fails holds up neither the others nor the node: it is logged, shown in the metrics and tried again.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import date, timedelta
from functools import partial

from ...config.outage import Outage
from ...config.settings import Settings
from ...domain.problems import Unavailable
from ...store import cluster
from ...store.database import Busy, Database
from ...store.letters.actions import remove_old_actions
from ...store.session import Session
from ...store.upkeep import lease_marks, partitions, retention, vacuum
from ...store.upkeep.archive import Archive
from ..supervisor import pause

log = logging.getLogger(__name__)

DUTY_LEASE = 10.0
DUTY_RENEWAL = 2.0
# Vacuum rests this many times as long as it took: while a backup's snapshot keeps the dead rows
# visible, it would otherwise run without a break.
VACUUM_REST = 10

_MINUTE, _HOUR = 60.0, 3600.0

Chore = Callable[[], Awaitable[None]]


class Janitor:
    def __init__(
        self, db: Database, settings: Settings, node_id: str, archive: Archive | None
    ) -> None:
        self.on_duty = False
        self.failing: dict[str, str] = {}  # by chore, why
        self._db = db
        self._settings = settings
        self._node_id = node_id
        self._archive = archive
        self._archived: set[date] = set()  # and not dropped yet
        self._mark: lease_marks.Mark | None = None
        self._turn = asyncio.Lock()
        steps, history = self._step, settings.history_retention
        letters = settings.dead_letter_retention
        # Each with the seconds between its passes.
        self.chores: dict[str, tuple[Chore, float]] = {
            "partitions": (self._create_partitions, _MINUTE),
            "history": (self._drop_history, _MINUTE),
            "vacuum": (self._vacuum, 1.0),
            "lease_marks": (self._move_marks, 2.0),
            "limit_keys": (partial(retention.remove_limit_keys, steps), _MINUTE),
            "dead_letters": (partial(retention.remove_dead_letters, steps, letters), _MINUTE),
            "letter_actions": (partial(remove_old_actions, steps), 5 * _MINUTE),
            "jobs": (partial(self._after_history, retention.remove_finished_jobs), 5 * _MINUTE),
            "run_notes": (partial(self._after_history, retention.remove_notes), 5 * _MINUTE),
            "job_events": (partial(retention.trim_job_events, steps, history), _HOUR),
            "idempotency_keys": (partial(retention.remove_idempotency_keys, steps), _MINUTE),
            "alert_events": (partial(retention.fold_alert_events, steps), _MINUTE),
            "stats": (partial(retention.remove_stats, steps), _MINUTE),
            "departed": (partial(retention.remove_departed, steps), _HOUR),
        }

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            if await self._has_duty():
                await self._serve(stop)
            await pause(DUTY_RENEWAL, stop)

    async def _serve(self, stop: asyncio.Event) -> None:
        self.on_duty = True
        try:
            async with asyncio.TaskGroup() as group:
                loops = [group.create_task(self._repeat(name)) for name in self.chores]
                while not await pause(DUTY_RENEWAL, stop) and await self._has_duty():
                    pass
                for loop in loops:
                    loop.cancel()
        finally:
            self.on_duty = False
            self.failing.clear()

    async def _has_duty(self) -> bool:
        with suppress(Unavailable):
            async with self._db.session(DUTY_RENEWAL) as session:
                return await cluster.take_duty(session, "janitor", self._node_id, DUTY_LEASE)
        # A moment without Postgres is no reason to abandon an archive that has taken hours.
        return self.on_duty

    async def _repeat(self, name: str) -> None:
        chore, interval = self.chores[name]
        outage = Outage(log)
        while True:
            try:
                await chore()
                self.failing.pop(name, None)
                outage.end()
            except Exception as error:
                unforeseen = not isinstance(error, Unavailable)
                outage.report(f"the chore `{name}` failed: {error}", exc_info=unforeseen)
                self.failing[name] = str(error)
            await asyncio.sleep(min(interval, _MINUTE) if name in self.failing else interval)

    @asynccontextmanager
    async def _step(self) -> AsyncIterator[Session]:
        """Chores take turns, and together they keep one connection busy half the time at most."""
        async with self._turn:
            began = time.monotonic()
            async with self._db.transaction() as session:
                yield session
            await asyncio.sleep(time.monotonic() - began)

    async def _create_partitions(self) -> None:
        async with self._step() as session:
            await partitions.create_partitions(session)

    async def _drop_history(self) -> None:
        async with self._step() as session:
            expired = await partitions.expired_days(session, self._settings.history_retention)
        for day in expired:
            if self._archive and day not in self._archived:
                await self._archive.write(day, partitions.read_partition(self._db, day))
                self._archived.add(day)
            try:
                async with self._step() as session:
                    await partitions.drop_partition(session, day)
            except Busy:
                raise Unavailable(f"history is in use, so {day} cannot be dropped yet") from None
            self._archived.discard(day)
            log.info("dropped the history of %s", day)

    async def _after_history(
        self, remove: Callable[[retention.Steps, timedelta], Awaitable[None]]
    ) -> None:
        """What a run is shown and archived with stays until the run's day has been dropped."""
        async with self._step() as session:
            kept = await partitions.history_age(session, self._settings.history_retention)
        await remove(self._step, kept)

    async def _move_marks(self) -> None:
        async with self._db.session() as session:
            if self._mark is None or await lease_marks.move_marks(session, self._mark):
                self._mark = await lease_marks.next_mark(session)

    async def _vacuum(self) -> None:
        async with self._db.session() as session:
            needed = await vacuum.needs_vacuum(session)
        if needed:
            began = time.monotonic()
            await vacuum.vacuum_fires(self._settings)
            took = time.monotonic() - began
            log.debug("vacuumed `fires` in %.3f s", took)
            await asyncio.sleep(VACUUM_REST * took)
