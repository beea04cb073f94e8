"""Compares a schedules file with what the server has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic

from msgspec import UNSET, Raw, structs

from ...domain.alerts import define_alert
from ...domain.jobs.definition import Definition
from ...domain.jobs.sets import SET_LABEL
from ...domain.jobs.validation import define
from ...domain.limits import define_limit
from ...domain.models import MASK, Alert, Hold, Job, Limit
from ...domain.problems import Invalid, Problem, quoted
from ...domain.requests import AfterRequest, AlertRequest, JobRequest, LimitRequest
from ...domain.text.diagnosis import was_skipped
from ...domain.text.schedule_warnings import request_warnings
from ...domain.timing.calendars import one_off_time, preview
from . import stored
from .diff import Change, Kind, differences
from .entries import Entry, R
from .following import Following
from .reading import SchedulesFile

# Finished jobs are kept at least this long. An older one-off that is missing may well have run.
_REMEMBERED = timedelta(days=1)
# Equal to no value that a file gives, so replacing it always shows as a change.
_UNREADABLE = "(unreadable)"


@dataclass
class Step(Generic[R]):
    entry: Entry[R]
    request: R
    change: Change | None  # None: the same, but for `unread_fields`
    before: Job | None = None


class Plan:
    """Raises the file's refusal for what the server's state rules out.

    `jobs` has the file's and those that they follow, by name, and the latter by id too.
    """

    def __init__(
        self,
        file: SchedulesFile,
        jobs: Mapping[str, Job],
        limits: list[Limit],
        holds: list[Hold],
        alerts: list[Alert],
        now: datetime,
        *,
        take_over: bool,
    ) -> None:
        self.file = file
        self.warnings: list[str] = []
        self.cancels: list[Job] = []
        self._now = now
        self._take_over = take_over
        self.old_limits = {x.name: stored.present_rule(x, LimitRequest) for x in limits}
        self.old_alerts = {x.name: stored.present_rule(x, AlertRequest) for x in alerts}
        self._limit_names = {*self.old_limits, *(entry.name for entry in file.limits)}
        self.limits: list[Step[LimitRequest]] = _steps(
            "limit", file.limits, self.old_limits, lambda r: stored.limit_fields(define_limit(r))
        )
        self.alerts: list[Step[AlertRequest]] = _steps(
            "alert", file.alerts, self.old_alerts, lambda r: stored.alert_fields(define_alert(r))
        )
        # A hold that the file does not name is somebody's answer to an incident, and stays.
        held = {hold.task for hold in holds}
        self.holds = [task for task, wanted in file.holds.items() if wanted and task not in held]
        self.lifts = [task for task, wanted in file.holds.items() if not wanted and task in held]
        self.jobs: list[Step[JobRequest]] = []
        self._following = Following(jobs, {e.name: _recurs(e.request) for e in file.jobs})
        for entry in file.jobs:
            try:
                if step := self._job_step(entry, jobs.get(entry.name)):
                    self.jobs.append(step)
                    for warning in request_warnings(entry.request) if step.change else ():
                        self.warnings.append(file.source.at(*entry.explain(warning, "schedule")))
            except Problem as problem:
                for error in problem.errors:
                    file.source.mistake(*entry.explain(error.detail, error.field))
        file.source.check()

    def changes(self) -> list[Change]:
        changes = [s.change for steps in (self.limits, self.alerts, self.jobs) for s in steps]
        cancels = [Change("job", job.name or job.job_id, "cancel") for job in self.cancels]
        holds = [Change("hold", task, "create") for task in self.holds]
        lifts = [Change("hold", task, "lift") for task in self.lifts]
        return holds + [change for change in changes if change] + cancels + lifts

    def _job_step(self, entry: Entry[JobRequest], job: Job | None) -> Step[JobRequest] | None:
        request = entry.request
        masked = stored.with_masked(job.headers, job.signing_secret) if job else None
        new = define(request, masked)
        wanted, following = stored.job_fields(new), self._following
        present = (
            stored.present_job(job) | dict.fromkeys(job.unreadable, _UNREADABLE) if job else {}
        )
        if job and job.after and following.is_same(job, new.after):
            present["after"] = wanted["after"]
        if job and present["payload"] == wanted["payload"]:
            # The server compares bytes, and the file says nothing about spacing.
            request = structs.replace(request, payload=Raw(bytes(job.payload)))
        has_ended = job and (job.status in ("SUCCEEDED", "FAILED") or was_skipped(job))
        if job and has_ended and present == wanted and not following.is_outdated(job, new):
            return None
        is_new = not job or stored.is_finished(job) or job.limit_name != new.limit_name
        if is_new and new.limit_name and new.limit_name not in self._limit_names:
            advice = "run `tickwheel limits set`" if self.file.from_worker else "add it to `limits`"
            raise Invalid(
                f"`limitName`: there is no limit `{new.limit_name}`; {advice}", field="limitName"
            )

        if job is None or stored.is_finished(job):
            if (is_over := self._is_over(new)) or following.lacks_a_predecessor(new):
                why = "its time is over" if is_over else "a job that it follows was"
                note = f"`{entry.name}` was left out, since {why}: remove it"
                self.warnings.append(self.file.source.at(entry.node.line, note))
                following.left_out.add(entry.name)
                return None
            following.created.add(entry.name)
            following.check_new(new)
            wanted = stored.without_defaults(wanted) | {"paused": request.paused or None}
            fields = differences("job", {}, wanted, entry.variables.written)
            fields = [f for f in fields if f.field != f"labels.{SET_LABEL}"]
            return Step(entry, request, Change("job", entry.name, "create", fields))

        owner = job.labels.get(SET_LABEL)
        if owner not in (None, new.labels.get(SET_LABEL)) and not self._take_over:
            raise Invalid(
                f"the job `{entry.name}` belongs to the set {quoted(owner)}:"
                " choose another name, or move it here with --take-over"
            )
        following.check_kept(job, new)
        if job.after:  # its names may mean other jobs by now, or none
            request = structs.replace(request, after=AfterRequest(**structs.asdict(job.after)))
        if request.paused is not UNSET:
            present["paused"], wanted["paused"] = job.paused, request.paused
        if present == wanted:
            return Step(entry, request, None, job) if unread_fields(request) else None
        if new.schedule != job.schedule and self._is_over(new) and new.schedule.recurring:
            raise Invalid(
                "`schedule` has no occurrence from now on: move `endAt`", field="schedule"
            )
        fields = differences("job", present, wanted, entry.variables.written)
        return Step(entry, request, Change("job", entry.name, "update", fields), job)

    def _is_over(self, job: Definition) -> bool:
        if job.schedule.recurring:
            return not preview(job.schedule, self._now, 1)
        return one_off_time(job.schedule, self._now) < self._now - _REMEMBERED


def _recurs(request: JobRequest) -> bool:
    return bool(request.schedule and (request.schedule.cron or request.schedule.every))


def unread_fields(request: JobRequest) -> list[str]:
    """Those in which it gives values that cannot be read back, and so cannot be compared."""
    values = {
        "headers": (request.headers or {}).values(),
        "signingSecret": [request.signing_secret or MASK],
    }
    return [field for field, given in values.items() if any(v.strip() != MASK for v in given)]


def _steps(
    kind: Kind,
    entries: list[Entry[R]],
    present: Mapping[str, stored.Fields],
    fields_of: Callable[[R], stored.Fields],
) -> list[Step[R]]:
    steps = []
    for entry in entries:
        old, new = present.get(entry.name, {}), fields_of(entry.request)
        if old != new:
            shown = new if old else stored.without_defaults(new)
            fields = differences(kind, old, shown, entry.variables.written)
            change = Change(kind, entry.name, "update" if old else "create", fields)
            steps.append(Step(entry, entry.request, change))
    return steps
