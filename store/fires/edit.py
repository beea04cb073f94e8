"""Edits, pauses, resumes and cancels locked jobs, and brings their fires in line."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ...domain.firing.lanes import lane_key
from ...domain.firing.settling import Skip
from ...domain.problems import Invalid
from ...domain.timing.calendars import calendar_of
from ..database import Session
from ..jobs.stored import StoredJob, update_jobs
from .finish import Ending, cancelled, record, skipped
from .settle import settle_jobs
from .waiting import (
    ExistingFire,
    NewFire,
    add_fires,
    fires_of,
    first_fire,
    gate,
    give_notice,
    recall,
    remove_fires,
)


class Change(NamedTuple):
    old: StoredJob
    new: StoredJob
    first: datetime | None = None  # the new schedule's first fire, if the schedule starts again


class _Plan:
    """What is to happen to the fires of some jobs."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.removed: list[tuple[str, datetime]] = []
        self.added: list[NewFire] = []
        self.ended: list[Ending] = []

    def drop(self, job: StoredJob, fire: ExistingFire, why: str) -> None:
        """Whatever had fallen due leaves a history row."""
        if fire.is_head and fire.scheduled_for <= self.now:
            count, last = self._overdue(job, fire)
            if job.status == "PAUSED":
                self.ended.append(skipped(job.id, Skip("paused", fire.scheduled_for, last, count)))
            else:
                self.ended.append(cancelled(job.id, fire.scheduled_for, why, count))
        elif not fire.is_head and (fire.due_at <= self.now or fire.attempts):
            self.ended.append(cancelled(job.id, fire.scheduled_for, why))
        else:
            self.removed.append(fire[:2])

    def resume(self, job: StoredJob, head: ExistingFire) -> None:
        """Moves a head past the pause. The occurrences in between do not use up `count`."""
        if head.scheduled_for <= self.now:
            count, last = self._overdue(job, head._replace(remaining=None))
            self.ended.append(skipped(job.id, Skip("paused", head.scheduled_for, last, count)))
            calendar = calendar_of(job.definition.schedule, job.anchor, job.id)
            if (at := calendar.next_after(self.now)) is not None:
                fire = first_fire(job.id, head.lane, job.definition, at, self.now, paused=False)
                self.added.append(fire._replace(remaining=head.remaining))

    def restart(
        self, old: StoredJob, new: StoredJob, at: datetime, fires: list[ExistingFire]
    ) -> None:
        kept = []
        for fire in fires:
            own = fire.origin == "schedule" and not old.definition.schedule.recurring
            if fire.is_head or (own and fire.state != "leased"):
                self.drop(old, fire, "the job was rescheduled")
            else:
                kept.append(fire)
        # Fire ids come from scheduled times, so the new fire must not take a time that is in use.
        taken = {fire.scheduled_for for fire in kept} | {e[1] for e in self.ended if e[0] == old.id}
        first: datetime | None = at
        if not new.definition.schedule.recurring:
            while at in taken:
                first = at = at + timedelta(microseconds=1)
        elif taken and at <= max(taken):
            first = calendar_of(new.definition.schedule, new.anchor, new.id).next_after(max(taken))
        if first is not None:
            lane, paused = lane_key(new.tenant, new.definition), new.status == "PAUSED"
            self.added.append(first_fire(new.id, lane, new.definition, first, self.now, paused))

    async def apply(self, session: Session) -> None:
        # Fires are added before others end, or their job would count as done in between.
        await remove_fires(session, self.removed)
        await add_fires(session, self.added)
        await record(session, self.ended)

    def _overdue(self, job: StoredJob, head: ExistingFire) -> tuple[int, datetime]:
        try:
            calendar = calendar_of(job.definition.schedule, job.anchor, job.id)
        except Invalid:  # a job with a schedule that cannot be read can still be replaced
            return 1, head.scheduled_for
        return calendar.span(head.scheduled_for, self.now, head.remaining)


async def change_jobs(session: Session, changes: Sequence[Change], now: datetime) -> None:
    if not changes:
        return
    job_ids = [change.old.id for change in changes]
    await settle_jobs(
        session, [old.id for old, _, _ in changes if old.definition.schedule.recurring]
    )
    await update_jobs(session, [(old, new) for old, new, _ in changes], now)
    retimed = [
        old.id
        for old, new, first in changes
        if first or old.definition.catch_up != new.definition.catch_up
    ]
    await recall(session, job_ids, retimed)

    moved = [
        c for c in changes if c.first or (c.old.status, c.new.status) == ("PAUSED", "SCHEDULED")
    ]
    if moved:
        fires: dict[str, list[ExistingFire]] = {change.old.id: [] for change in moved}
        for fire in await fires_of(session, fires):
            fires[fire.job_id].append(fire)
        plan = _Plan(now)
        for old, new, first in moved:
            if first:
                plan.restart(old, new, first, fires[old.id])
            elif head := next((fire for fire in fires[old.id] if fire.is_head), None):
                plan.resume(new, head)
        one_offs = [c.old.id for c in moved if c.first and not c.old.definition.schedule.recurring]
        await give_notice(session, one_offs, "dropped", scheduled_only=True)
        await plan.apply(session)
        resumed = [old.id for old, _, _ in moved if old.status == "PAUSED"]
        await _due_from_now(session, resumed, now)
    await gate(session, job_ids)


async def _due_from_now(session: Session, job_ids: list[str], now: datetime) -> None:
    """Time spent paused is not lateness."""
    if job_ids:
        await session.execute(
            """UPDATE fires SET due_at = $2
            WHERE job_id = ANY ($1::uuid[]) AND state::text = 'held' AND coalesce(due_at < $2)""",
            job_ids,
            now,
        )


async def cancel_jobs(
    session: Session, jobs: Sequence[StoredJob], now: datetime, *, abort: bool
) -> list[StoredJob]:
    """Gives the jobs that were not finished before."""
    active = {job.id: job for job in jobs if not job.finished}
    if active:
        await session.execute(
            """UPDATE jobs SET status = 'CANCELLED', finished_at = $2, updated_at = $2,
                holds_name = false, version = version + 1
            WHERE id = ANY ($1::uuid[])""",
            list(active),
            now,
        )
        await recall(session, active)
        plan = _Plan(now)
        for fire in await fires_of(session, active):
            if fire.state != "leased":
                plan.drop(active[fire.job_id], fire, "the job was cancelled")
        await plan.apply(session)
    await give_notice(session, [job.id for job in jobs], "aborted" if abort else "dropped")
    return list(active.values())
