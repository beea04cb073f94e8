"""A fire as it is stored, and the fires that a schedule or a request begins."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from ..ids import bucket_of
from ..jobs.definition import Definition
from ..jobs.job import StoredJob
from .lanes import lane_key
from .turns import HEADS, FireState, takes_turns, waiting_state

Origin = Literal["schedule", "trigger", "backfill", "replay"]


class FireKey(NamedTuple):
    job_id: str
    scheduled_for: datetime


class NewFire(NamedTuple):
    job_id: str
    scheduled_for: datetime
    due_at: datetime
    lane: str
    bucket: int
    state: FireState
    origin: Origin = "schedule"
    start_by: datetime | None = None  # when `deadline` gives it up
    missed_at: datetime | None = None  # when `catchUp` gives it up
    remaining: int | None = None  # of a head: what is left of `count`, itself included
    ignores_pause: bool = False
    may_take_turns: bool = True


class ExistingFire(NamedTuple):
    job_id: str
    scheduled_for: datetime
    due_at: datetime
    lane: str
    state: FireState
    origin: Origin
    attempts: int
    remaining: int | None

    @property
    def is_head(self) -> bool:
        return self.state in HEADS


def start_by(scheduled_for: datetime, deadline: timedelta | None) -> datetime | None:
    return scheduled_for + deadline if deadline else None


def first_fire(
    job_id: str, lane: str, job: Definition, first: datetime, now: datetime, paused: bool
) -> NewFire:
    """The fire that a schedule begins with."""
    bucket, recurring = bucket_of(job_id), job.schedule.recurring
    state = waiting_state(paused=paused, head=recurring)
    return NewFire(
        job_id,
        first,
        first if recurring else max(first, now),
        lane,
        bucket,
        state,
        start_by=None if recurring else start_by(first, job.deadline),
        remaining=job.schedule.count if recurring else None,
        may_take_turns=takes_turns(job.overlap),
    )


def manual_fire(
    job: StoredJob, origin: Origin, scheduled_for: datetime, due_at: datetime, lane: str = ""
) -> NewFire:
    """A trigger means now: it runs despite a pause, and only within the job's deadline.

    `lane` is for a job whose payload has been left out.
    """
    triggered = origin == "trigger"
    ignores_pause = triggered and job.paused
    return NewFire(
        job_id=job.id,
        scheduled_for=scheduled_for,
        due_at=due_at,
        lane=lane or lane_key(job.tenant, job.definition),
        bucket=bucket_of(job.id),
        state=waiting_state(paused=job.paused, ignores_pause=ignores_pause),
        origin=origin,
        start_by=start_by(scheduled_for, job.definition.deadline) if triggered else None,
        ignores_pause=ignores_pause,
        may_take_turns=takes_turns(job.definition.overlap),
    )
