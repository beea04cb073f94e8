"""Carries out edits, pauses, resumes and cancels of locked jobs. `changes` has the rules."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

from ...domain.firing.changes import Change, Plan
from ...domain.firing.fires import ExistingFire
from ...domain.jobs.job import StoredJob
from ..followers.links import drop_followers, retime_followers
from ..jobs.stored import mark_cancelled, update_jobs
from ..session import Session
from ..statements import statements_of
from .record import record
from .settle import settle_jobs
from .waiting import add_fires, fires_of, gate, remove_fires

SQL = statements_of(__file__)


async def change_jobs(session: Session, changes: Sequence[Change], now: datetime) -> None:
    if not changes:
        return
    job_ids = [change.old.id for change in changes]
    await settle_jobs(session, [c.old.id for c in changes if c.old.calendar()])
    await update_jobs(session, changes, now)
    await recall(session, job_ids, retimed=[c.old.id for c in changes if c.retimes])
    moving = [change for change in changes if change.moves_fires or change.owes_a_run]
    waiting = await retime_followers(session, moving)
    if moving := [change for change in moving if change.old.id not in waiting]:
        fires: dict[str, list[ExistingFire]] = {change.old.id: [] for change in moving}
        for fire in await fires_of(session, fires):
            fires[fire.job_id].append(fire)
        plan = Plan(now)
        for change in moving:
            plan.follow(change, fires[change.old.id])
        await _give_notice(session, plan.superseded, "dropped", scheduled_only=True)
        await _give_notice(session, plan.replaced, "dropped")
        await _carry_out(session, plan)
        if were_paused := [c.old.id for c in moving if c.old.paused and c.moves_fires]:
            await session.run(SQL["due_from_now"], job_ids=were_paused, now=now)
    await gate(session, job_ids)


async def cancel_jobs(
    session: Session, jobs: Sequence[StoredJob], now: datetime, *, abort: bool
) -> list[StoredJob]:
    """Gives the jobs that were not finished before."""
    if active := {job.id: job for job in jobs if not job.finished}:
        await mark_cancelled(session, active, now)
        await drop_followers(session, active.values())
        await recall(session, active)
        plan = Plan(now)
        for fire in await fires_of(session, active):
            plan.cancel(active[fire.job_id], fire)
        await _carry_out(session, plan)
    await _give_notice(session, [job.id for job in jobs], "aborted" if abort else "dropped")
    return list(active.values())


async def recall(session: Session, job_ids: Collection[str], retimed: Collection[str] = ()) -> None:
    """Makes the fires of locked jobs follow the jobs' rows, and leaves them all locked.

    Claims are voided, so no attempt is granted for what the jobs were before. Running attempts
    go on. What `catchUp` had in store for the `retimed` jobs' fires no longer applies.
    """
    await session.run(SQL["recall"], job_ids=list(job_ids), retimed=list(retimed))


async def _carry_out(session: Session, plan: Plan) -> None:
    # Fires are added before others end, or their job would count as done in between.
    await remove_fires(session, plan.removed)
    await add_fires(session, plan.added)
    await record(session, plan.ended)


async def _give_notice(
    session: Session,
    job_ids: list[str],
    notice: Literal["dropped", "aborted"],
    *,
    scheduled_only: bool = False,
) -> None:
    """Marks the running fires of these jobs."""
    if job_ids:
        await session.run(
            SQL["give_notice"], job_ids=job_ids, notice=notice, scheduled_only=scheduled_only
        )
