"""Finishes attempts as their executors report them, under their current fence only."""

import random
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ...domain.firing.endings import Ending, failed, reported
from ...domain.firing.lanes import lane_of
from ...domain.firing.retries import RetryPolicy
from ...domain.ids import fire_id_of
from ...domain.wire import Claim, Note, Report
from ..jobs.dead_letters import NewLetter, add_dead_letters
from ..jobs.stored import lock_free_jobs
from ..notes.writing import write_notes
from ..session import Session
from ..statements import columns, statements_of
from .record import record, record_successes

SQL = statements_of(__file__)


class _Failing(NamedTuple):
    fence: int
    attempts: int
    losses: int
    excused: int
    misfits: int
    dropped: bool
    lane: str
    paused: bool
    cancelled: bool
    max_retries: int
    initial: float
    factor: float
    longest: float
    now: datetime


async def finish(
    session: Session, reports: Sequence[Report], notes: Sequence[Note] = ()
) -> set[int]:
    """Gives the fences that it has recorded. A report is recorded only together with its note."""
    if notes:
        # Jobs are locked before their fires.
        locked = await lock_free_jobs(session, {note.job_id for note in notes})
        written = await write_notes(session, [note for note in notes if note.job_id in locked])
        unwritten = {note.fence for note in notes} - written
        reports = [report for report in reports if report.fence not in unwritten]
    recorded = await record_successes(session, reports)
    if not (reports := [report for report in reports if report.fence not in recorded]):
        return recorded
    locked = await lock_free_jobs(session, {report.job_id for report in reports})
    reports = [report for report in reports if report.job_id in locked]
    successes = [reported(report) for report in reports if report.outcome.status == "SUCCEEDED"]
    failures = {report.fence: report for report in reports if report.outcome.status != "SUCCEEDED"}
    applied = await _fail(session, failures) + await record(session, successes)
    return recorded | {ending.fence for ending in applied if ending.fence is not None}


async def _fail(session: Session, reports: dict[int, Report]) -> list[Ending]:
    if not reports:
        return []
    endings, letters = [], []
    for fire in await session.rows(
        SQL["lock_failed"], _Failing, **columns(reports.values(), Claim)
    ):
        ending = failed(
            reports[fire.fence],
            RetryPolicy(fire.max_retries, fire.initial, fire.factor, fire.longest),
            attempts=fire.attempts - fire.excused,
            losses=fire.losses,
            misfits=fire.misfits,
            dropped=fire.dropped,
            paused=fire.paused,
            chance=random.random(),
        )
        # An executor is not told whether an abort is of the job or of one fire.
        if ending.status == "CANCELLED":
            ending.error = (
                "the job was cancelled" if fire.cancelled else "the fire was aborted on request"
            )
        endings.append(ending)
        if ending.dead:
            letters.append(_letter(ending, fire))
        elif ending.retry_in is not None:
            due_at = fire.now + timedelta(seconds=ending.retry_in)
            session.news.hint(fire.lane, due_at)
    await add_dead_letters(session, letters)
    return await record(session, endings)


def _letter(ending: Ending, fire: _Failing) -> NewLetter:
    lane = lane_of(fire.lane)
    return NewLetter(
        fire_id=fire_id_of(ending.job_id, ending.scheduled_for),
        job_id=ending.job_id,
        scheduled_for=ending.scheduled_for,
        attempts=fire.attempts,
        tenant=lane.tenant,
        task=lane.task,
        host=lane.host,
        error=ending.error,
        error_code=ending.error_code,
    )
