"""Counts, pauses, resumes and cancels the jobs of a list, for a short while in each request.

A node keeps nothing in between, so any node can go on from a `Sweep`.
"""

import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from ....actors.membership import Membership
from ....domain.callers import Call
from ....domain.jobs.search import JobSearch, Sweep
from ....domain.models import JobStatus
from ....domain.requests import MAX_BATCH
from ....store.database import Database
from ....store.jobs import selection
from ....store.jobs.lists import rarest_label
from ....store.jobs.stored import lock_jobs
from ....store.lists.walks import walk_for
from ....store.session import Session
from ..access import writer
from ..edits import Edits
from ..filters import job_cursor, job_place, searched
from .pausing import pause_locked
from .steps import Stepper

# How many jobs a step of a count takes.
COUNTED = 1500


class _Step(NamedTuple):
    changed: int
    left: list[JobStatus]
    stuck: int
    running: int


class ByFilter:
    """Each method moves its `sweep` on step by step, so that it is true after a failure too."""

    def __init__(
        self, db: Database, stepper: Stepper, membership: Membership, edits: Edits
    ) -> None:
        self._db = db
        self._stepper = stepper
        self._membership = membership
        self._edits = edits

    async def count(
        self, call: Call, search: JobSearch, sweep: Sweep, job_ids: list[str], seconds: float
    ) -> None:
        """Adds the jobs that would change to `job_ids`, which it empties once they are many."""
        async for found in self._steps(call, search, sweep, COUNTED, seconds):
            for job_id, status in found.items():
                if sweep.changes(status):
                    sweep.changed += 1
                    job_ids.append(job_id)
                else:
                    sweep.pass_over(status)
            if sweep.changed > MAX_BATCH:
                job_ids.clear()

    async def change(
        self, call: Call, search: JobSearch, sweep: Sweep, most: int, seconds: float, *, abort: bool
    ) -> bool:
        """Stops for good at `most` changes, and says whether it thereby left a job as it was."""
        steps = self._stepper.steps(call, resting=False)
        async for found in self._steps(call, search, sweep, selection.STEP, seconds):
            due = [job_id for job_id, status in found.items() if sweep.changes(status)]
            left = [status for status in found.values() if not sweep.changes(status)]
            if allowed := due[: max(0, most - sweep.changed)]:
                step = await steps.take(self._change, call, sweep, allowed, abort)
                sweep.changed += step.changed
                sweep.stuck += step.stuck
                sweep.running += step.running
                left += step.left
            for status in left:
                sweep.pass_over(status)
            if len(allowed) < len(due):
                sweep.reached = None
                return True
        return False

    async def _change(
        self, session: Session, call: Call, sweep: Sweep, job_ids: list[str], abort: bool
    ) -> _Step:
        locked = await lock_jobs(session, call.caller.tenant, job_ids)
        jobs = [job for job in locked if sweep.changes(job.status)]
        left = [job.status for job in locked if not sweep.changes(job.status)]
        stuck: set[str] = set()
        if sweep.verb == "cancel":
            changed = await self._edits.cancel_locked(session, call, jobs, abort)
        else:
            paused, now = sweep.verb == "pause", self._membership.clock.now()
            changed, stuck = await pause_locked(session, call, jobs, paused, now)
        # Only now, when the claims are void, can no further attempt start.
        stopped = [] if sweep.verb == "resume" else [job.id for job in jobs]
        return _Step(changed, left, len(stuck), await selection.running_among(session, stopped))

    async def _steps(
        self, call: Call, search: JobSearch, sweep: Sweep, most: int, seconds: float
    ) -> AsyncIterator[dict[str, JobStatus]]:
        tenant, deadline = writer(call).tenant, time.monotonic() + seconds
        wanted, order = searched(call, search, self._membership.roster)
        place = job_place(order, sweep.reached) or order.start
        async with self._db.session() as session:
            label, _ = await rarest_label(session, tenant, wanted.labels)
            walk = await walk_for(session, tenant, wanted, order, label)
        while True:
            async with self._db.session() as session:
                found, reached = await selection.matching(
                    session, tenant, wanted, order, walk, place, most
                )
            yield found
            sweep.reached = job_cursor(order, reached) if reached else None
            if reached is None or time.monotonic() >= deadline:
                return
            place = reached
