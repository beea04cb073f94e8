"""What an edit, a pause, a resume or a cancel means for a job and for its fires."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from ..jobs.definition import Definition
from ..jobs.job import StoredJob
from ..models import JobStatus
from ..problems import Conflict, Invalid
from ..timing.calendars import calendar_of, one_off_time
from .endings import Ending, cancelled, skipped
from .fires import ExistingFire, FireKey, NewFire, first_fire
from .lanes import lane_key
from .settling import Skip


class Change(NamedTuple):
    old: StoredJob
    new: StoredJob
    first: datetime | None = None  # the new schedule's first fire, if the schedule starts again
    owes_a_run: bool = False  # the new definition is to run, even if no fire waits to take it

    @property
    def resumes(self) -> bool:
        return self.old.paused and not self.new.paused

    @property
    def moves_fires(self) -> bool:
        return self.first is not None or self.resumes

    @property
    def retimes(self) -> bool:
        """What `catchUp` had in store for the job's waiting fires no longer applies."""
        return bool(self.first) or self.old.definition.catch_up != self.new.definition.catch_up


def first_time(job: Definition, now: datetime, job_id: str) -> datetime:
    if not job.schedule.recurring:
        return one_off_time(job.schedule, now)
    if (first := calendar_of(job.schedule, now, job_id).first()) is None:
        raise Invalid(
            "`schedule` has no occurrence from now on: move `endAt`",
            code="never_fires",
            field="schedule",
        )
    return first


def change_of(
    job: StoredJob,
    definition: Definition,
    given: Collection[str],
    paused: bool | None,
    now: datetime,
    *,
    put: bool,
) -> Change | None:
    """None if all stays as it is. `given` are the definition's attributes that the request sets.

    The schedule starts again if it differs, and whenever a `delay` is given. A `put` asks for
    as much of a job in its last attempt as of one that has just finished.
    """
    if definition.after != job.definition.after:
        raise Invalid(
            "`after` cannot be edited, and this differs from what the job follows: give the same"
            " jobs and `when`, or cancel the job and create a new one",
            code="after_fixed",
            field="after",
        )
    status: JobStatus = job.status if paused is None else "PAUSED" if paused else "SCHEDULED"
    replaced = set(given) - {"after"}
    unreadable = {name: why for name, why in job.unreadable.items() if name not in replaced}
    new = replace(job, definition=definition, status=status, unreadable=unreadable)
    schedule = definition.schedule
    restarts = "schedule" in given and (
        schedule != job.definition.schedule
        or schedule.delay is not None
        or "schedule" in job.unreadable
    )
    if new == job and not restarts:
        return None
    new.version += 1
    if not restarts:
        return Change(job, new, owes_a_run=put and asks_for_more(job, definition))
    return Change(job, replace(new, anchor=now), first_time(definition, now, job.id))


def asks_for_more(finished: StoredJob, definition: Definition) -> bool:
    """A job that ran its course does not run again for being put. A cancelled one comes back."""
    was_cancelled = finished.status == "CANCELLED" and not finished.skipped
    return (
        was_cancelled or definition.schedule.delay is not None or definition != finished.definition
    )


def check_correction(change: Change) -> None:
    """A failed job may be corrected for the replay of its dead letters, and stays finished."""
    renames = change.new.definition.name != change.old.definition.name
    if field := "schedule" if change.first else "name" if renames else None:
        raise Conflict(
            f"the job is FAILED, so its `{field}` cannot change: leave it out, or create a job",
            code="job_finished",
            field=field,
        )


def warnings_of(change: Change, *, fires_wait: bool) -> list[str]:
    """Of what an edit does that its author may not have meant."""
    old, new = change.old.definition, change.new.definition
    if change.old.finished:
        return ["the job stays FAILED: to run it as it is now, replay its dead letter"]
    if old.schedule.recurring and not new.schedule.recurring:
        when = "once" if new.schedule.run_at or new.schedule.delay else "once, now,"
        return [
            f"the job was recurring, and will run {when} and then end:"
            " if you did not mean that, put it again with `cron` or `every` in its `schedule`"
        ]
    if not fires_wait and _work(old) != _work(new):
        return [
            "the job's last attempt began before this edit, so only a retry would take it:"
            " to run the job as it is now, trigger it"
        ]
    return []


def _work(job: Definition) -> tuple[object, ...]:
    content = job.payload, job.payload_is_body
    return job.task, job.target, job.method, job.headers, content, job.signing_secret


class Plan:
    """What is to happen to the fires of some jobs. Whatever had fallen due leaves a history row."""

    def __init__(self, now: datetime) -> None:
        self.removed: list[FireKey] = []
        self.added: list[NewFire] = []
        self.ended: list[Ending] = []
        self.superseded: list[str] = []  # jobs whose running attempt is not to be retried
        self.replaced: list[str] = []  # the same, even if it was triggered or replayed
        self._now = now

    def cancel(self, job: StoredJob, fire: ExistingFire) -> None:
        if fire.state != "leased":
            self._drop(job, fire, "the job was cancelled")

    def follow(self, change: Change, fires: Sequence[ExistingFire]) -> None:
        """For a change that moves fires or owes a run. No fire may be claimed and unstarted."""
        if change.first:
            self._restart(change.old, change.new, change.first, fires)
        elif change.owes_a_run and all(fire.state == "leased" for fire in fires):
            self._run_again(change.new, fires)
        elif change.resumes and (head := next((fire for fire in fires if fire.is_head), None)):
            self._resume(change.new, head)

    def _drop(self, job: StoredJob, fire: ExistingFire, why: str) -> None:
        if fire.is_head and fire.scheduled_for <= self._now:
            count, last = 1, fire.scheduled_for
            if calendar := job.calendar():
                count, last = calendar.span(fire.scheduled_for, self._now, fire.remaining)
            if job.paused:
                self.ended.append(skipped(job.id, Skip("paused", fire.scheduled_for, last, count)))
            else:
                self.ended.append(cancelled(job.id, fire.scheduled_for, why, count))
        elif not fire.is_head and (fire.due_at <= self._now or fire.attempts):
            self.ended.append(cancelled(job.id, fire.scheduled_for, why))
        else:
            self.removed.append(FireKey(job.id, fire.scheduled_for))

    def _resume(self, job: StoredJob, head: ExistingFire) -> None:
        """Moves a head past the pause. The occurrences in between do not use up `count`."""
        if head.scheduled_for > self._now:
            return
        if (calendar := job.calendar()) is None:
            raise Conflict(
                "the job's stored `schedule` cannot be read, so nothing says when it would go on:"
                " give it a new one",
                field="schedule",
            )
        count, last = calendar.span(head.scheduled_for, self._now)
        self.ended.append(skipped(job.id, Skip("paused", head.scheduled_for, last, count)))
        if (at := calendar.next_after(self._now)) is not None:
            fire = first_fire(job.id, head.lane, job.definition, at, self._now, paused=False)
            self.added.append(fire._replace(remaining=head.remaining))

    def _run_again(self, job: StoredJob, running: Sequence[ExistingFire]) -> None:
        # Not at a past `runAt`: a receiver would take that fire id for a repeat, and drop it.
        at: datetime | None = self._now
        if calendar := job.calendar():
            at = calendar.next_after(self._now)
        else:
            self.replaced.append(job.id)
        if at is not None:
            self._begin(job, at, {fire.scheduled_for for fire in running})

    def _restart(
        self, old: StoredJob, new: StoredJob, at: datetime, fires: Sequence[ExistingFire]
    ) -> None:
        # A schedule that cannot be read is known to recur by its head.
        one_off = not (old.definition.schedule.recurring or any(fire.is_head for fire in fires))
        if one_off:
            self.superseded.append(old.id)
        # Fire ids come from scheduled times, so the new fire must not take a time that is in use.
        taken, ended_before = set(), len(self.ended)
        for fire in fires:
            own = one_off and fire.origin == "schedule"
            if fire.is_head or (own and fire.state != "leased"):
                self._drop(old, fire, "the job was rescheduled")
            else:
                taken.add(fire.scheduled_for)
        taken.update(ending.scheduled_for for ending in self.ended[ended_before:])
        self._begin(new, at, taken)

    def _begin(self, new: StoredJob, at: datetime, taken: Collection[datetime]) -> None:
        first: datetime | None = at
        if (calendar := new.calendar()) is None:
            while at in taken:
                first = at = at + timedelta(microseconds=1)
        elif taken and at <= max(taken):
            first = calendar.next_after(max(taken))
        if first is not None:
            lane = lane_key(new.tenant, new.definition)
            self.added.append(
                first_fire(new.id, lane, new.definition, first, self._now, new.paused)
            )
