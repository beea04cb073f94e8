"""Does for the fake what Postgres and a scheduler do: keeps the fires, and says which is next."""

import heapq
from collections.abc import Container
from datetime import datetime, timedelta
from itertools import count
from typing import cast

from msgspec import Raw

from ...domain.firing.attempt import Attempt
from ...domain.firing.changes import Change, Plan
from ...domain.firing.endings import Ending, failed, reported
from ...domain.firing.fires import NewFire, first_fire
from ...domain.firing.following import Conclusion, Ended, Follower
from ...domain.firing.retries import RetryPolicy
from ...domain.firing.settling import settle
from ...domain.firing.turns import FireState
from ...domain.jobs.job import StoredJob
from ...domain.models import Run
from ...domain.wire import Fire, Outcome, Report, bounded
from .records import KeptFire, KeptJob

# The middle of a backoff's random spread, so that a test can count on the times.
_CHANCE = 0.5


class Timetable:
    def __init__(self, now: datetime, tasks: Container[str]) -> None:
        self.now = whole_milliseconds(now)
        self.tasks = tasks
        self.jobs: dict[str, KeptJob] = {}
        self.names: dict[str, KeptJob] = {}
        self.runs: list[Run] = []
        # The clock moves only when nothing is due, so all that is due has `now` as its first key.
        self._queue: list[tuple[datetime, int, datetime, int, KeptJob, KeptFire]] = []
        self._numbers = count(1)

    def find(self, ref: str) -> KeptJob | None:
        return self.jobs.get(ref) or self.names.get(ref)

    def add(self, stored: StoredJob, first: datetime) -> None:
        job = self.jobs[stored.id] = KeptJob(stored, self.now, self.now)
        definition = stored.definition
        if definition.name:
            self.names[definition.name] = job
        if not (after := definition.after):
            self._add_fire(job, first_fire(stored.id, "", definition, first, self.now, False))
            return
        job.awaits = {job_id: self.jobs[job_id] for job_id in after.jobs}
        job.follower = Follower(
            stored.id, after.when, len(after.jobs), "SUCCEEDED", None, first,
            lane="", paused=False, deadline=None, overlap="allow", followed=False, has_fires=False,
        )  # fmt: skip
        for other in list(job.awaits.values()):
            other.followers.append(job)
            if other.stored.finished:
                self._tell_followers(other)

    def change(self, change: Change) -> None:
        job, plan = self.jobs[change.old.id], Plan(self.now)
        job.stored, job.updated_at = change.new, self.now
        self.names.pop(change.old.definition.name or "", None)
        if name := change.new.definition.name:
            self.names[name] = job
        if job.follower:
            job.follower.not_before = change.first or job.follower.not_before
        else:
            plan.follow(change, job.existing_fires())
        self._carry_out(job, plan, drop_running=bool(plan.superseded or plan.replaced))

    def cancel(self, job: KeptJob) -> None:
        plan = Plan(self.now)
        for fire in job.existing_fires():
            plan.cancel(job.stored, fire)
        job.stored.status, job.updated_at, job.follower = "CANCELLED", self.now, None
        job.stored.version += 1
        self._carry_out(job, plan, drop_running=True)
        self._tell_followers(job)

    def is_due_by(self, time: datetime) -> bool:
        while self._queue:
            at, _, _, ticket, job, fire = self._queue[0]
            if fire.ticket == ticket and job.fires.get(fire.scheduled_for) is fire:
                return at <= max(time, self.now)
            heapq.heappop(self._queue)
        return False

    def start_next(self) -> Attempt:
        """Moves the clock to the fire that `is_due_by` has found."""
        self.now, _, _, _, job, fire = heapq.heappop(self._queue)
        stored, it, at = job.stored, job.stored.definition, fire.scheduled_for
        if fire.state == "head" and (calendar := stored.calendar()):
            then = settle(calendar, at, fire.remaining, at, catch_up="all", deadline=None, most=1)
            if then.head:
                head = first_fire(stored.id, "", it, then.head, self.now, False)
                self._add_fire(job, head._replace(remaining=then.remaining))
        is_last = fire.attempts - fire.excused >= it.max_retries
        fire.state, fire.ticket, fire.attempts = "leased", 0, fire.attempts + 1
        claimed = Fire(
            stored.id, at, next(self._numbers), fire.attempts, 0, stored.tenant,
            it.timeout.total_seconds(), Raw(it.payload), fire.due_at, last_attempt=is_last,
        )  # fmt: skip
        return Attempt(it.task, claimed, "test", self.now)

    def finish(self, attempt: Attempt, outcome: Outcome) -> None:
        job, at = self.jobs[attempt.fire.job_id], attempt.fire.scheduled_for
        fire, it = job.fires[at], job.stored.definition
        report = Report(job.stored.id, at, attempt.fire.fence, bounded(outcome))
        initial, longest = it.backoff_initial.total_seconds(), it.backoff_max.total_seconds()
        ending = reported(report)
        if outcome.status != "SUCCEEDED":
            ending = failed(
                report, RetryPolicy(it.max_retries, initial, it.backoff_factor, longest),
                attempts=fire.attempts - fire.excused, losses=0, misfits=fire.misfits,
                dropped=fire.dropped, paused=False, chance=_CHANCE,
            )  # fmt: skip
        self._record(job, ending, attempt)
        if ending.retry_in is None:
            del job.fires[at]
            self._conclude(job)
        else:
            fire.state, fire.due_at = "pending", self.now + timedelta(seconds=ending.retry_in)
            fire.excused += ending.excused
            fire.misfits += ending.misfit
            self._enqueue(job, fire)

    def next_step_of(self, job: KeptJob) -> datetime:
        """A time that must come before the job can finish. `now`, if no time would finish it."""
        ahead, seen = [job], set[str]()
        while ahead:
            job = ahead.pop()
            schedule = job.stored.definition.schedule
            ends = not schedule.recurring or schedule.count or schedule.end_at
            if ends and (times := [fire.due_at for fire in job.fires.values() if fire.ticket]):
                return min(times)
            ahead += [other for job_id, other in job.awaits.items() if job_id not in seen]
            seen.update(job.awaits)
        return self.now

    def _add_fire(self, job: KeptJob, new: NewFire) -> None:
        state: FireState = "head" if job.stored.definition.schedule.recurring else "pending"
        fire = KeptFire(new.scheduled_for, new.due_at, state, new.remaining)
        job.fires[fire.scheduled_for] = fire
        self._enqueue(job, fire)

    def _enqueue(self, job: KeptJob, fire: KeptFire) -> None:
        fire.ticket, it = 0, job.stored.definition
        if fire.state != "leased" and not job.stored.paused and it.task in self.tasks:
            at, fire.ticket = max(whole_milliseconds(fire.due_at), self.now), next(self._numbers)
            heapq.heappush(self._queue, (at, -it.priority, fire.due_at, fire.ticket, job, fire))

    def _carry_out(self, job: KeptJob, plan: Plan, *, drop_running: bool) -> None:
        for ending in plan.ended:
            self._record(job, ending)
            del job.fires[ending.scheduled_for]
        for gone in plan.removed:
            del job.fires[gone.scheduled_for]
        for fire in job.fires.values():
            fire.dropped |= drop_running and fire.state == "leased"
            self._enqueue(job, fire)
        for new in plan.added:
            self._add_fire(job, new)
        self._conclude(job)

    def _record(self, job: KeptJob, ending: Ending, attempt: Attempt | None = None) -> None:
        run = job.run_of(ending, ending.fence or next(self._numbers), self.now, attempt)
        job.runs.append(run)
        self.runs.append(run)

    def _conclude(self, job: KeptJob) -> None:
        if not (job.fires or job.follower or job.stored.finished):
            last = next((run.status for run in reversed(job.runs) if run.started_at), None)
            job.stored.status = "SUCCEEDED" if last == "SUCCEEDED" else "FAILED"
            self._tell_followers(job)

    def _tell_followers(self, first: KeptJob) -> None:
        ended = [first]
        for job in ended:  # it grows meanwhile
            behind, job.followers = job.followers, []
            for other in behind:
                if not (follower := other.follower):
                    continue
                del other.awaits[job.stored.id]
                follower.count(job.stored.id, Ended(cast(Conclusion, job.stored.status), self.now))
                if follower.awaited:
                    continue
                other.follower = None
                if follower.runs:
                    self._add_fire(other, follower.fire())
                else:
                    self._record(other, follower.skip())
                    other.stored.status, other.stored.skipped = follower.skipped_as, True
                    ended.append(other)


def whole_milliseconds(time: datetime) -> datetime:
    """The clock's step. The rules add microseconds to tell fires apart, which must delay none."""
    return time.replace(microsecond=time.microsecond // 1000 * 1000)
