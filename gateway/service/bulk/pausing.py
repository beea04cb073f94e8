"""Pauses or resumes many locked jobs in one go."""

from collections.abc import Sequence
from datetime import datetime

from ....domain.callers import Call
from ....domain.firing.changes import change_of
from ....domain.jobs.job import StoredJob
from ....store.fires.edit import change_jobs
from ....store.jobs.events import NewEvent, add_events
from ....store.session import Session


async def pause_locked(
    session: Session, call: Call, found: Sequence[StoredJob], paused: bool, now: datetime
) -> tuple[int, set[str]]:
    """How many it has changed, and the ids of those that it cannot resume."""
    jobs = [job for job in found if job.status == ("SCHEDULED" if paused else "PAUSED")]
    stuck = {job.id for job in jobs if not paused and "schedule" in job.unreadable}
    changes = [
        change
        for job in jobs
        if job.id not in stuck
        and (change := change_of(job, job.definition, (), paused, now, put=False))
    ]
    await change_jobs(session, changes, now)
    events = [NewEvent(c.old.id, "paused" if paused else "resumed") for c in changes]
    await add_events(session, call.caller.key_id, events)
    return len(changes), stuck
