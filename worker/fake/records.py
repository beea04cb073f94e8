"""What the fake keeps of a job, and how the API shows that."""

from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Raw

from ...domain.firing.attempt import Attempt
from ...domain.firing.endings import Ending
from ...domain.firing.fires import ExistingFire
from ...domain.firing.following import Follower
from ...domain.firing.turns import FireState
from ...domain.ids import fire_id_of, trace_id_of
from ...domain.jobs.job import StoredJob
from ...domain.jobs.views import bare_view, set_waiting
from ...domain.models import Job, Progress, Run
from ...domain.text import waiting


@dataclass
class KeptFire:
    scheduled_for: datetime
    due_at: datetime
    state: FireState
    remaining: int | None
    attempts: int = 0
    excused: int = 0
    misfits: int = 0
    dropped: bool = False
    ticket: int = 0  # of its place in the queue; any other place is out of date


@dataclass
class KeptJob:
    stored: StoredJob
    created_at: datetime
    updated_at: datetime
    fires: dict[datetime, KeptFire] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    follower: Follower | None = None  # for as long as it waits for other jobs
    awaits: dict[str, "KeptJob"] = field(default_factory=dict)
    followers: list["KeptJob"] = field(default_factory=list)

    def existing_fires(self) -> list[ExistingFire]:
        return [
            ExistingFire(
                self.stored.id, at, f.due_at, "", f.state, "schedule", f.attempts, f.remaining
            )
            for at, f in self.fires.items()
        ]

    def view(self, now: datetime, tasks: Container[str]) -> Job:
        job, task, runs = self.stored, self.stored.definition.task, self.runs[::-1]
        view = bare_view(
            job.id, job.definition, job.status, job.version, self.created_at, self.updated_at
        )
        view.last_run = next(iter(runs), None)
        view.last_failure = next((run for run in runs if run.status == "FAILED"), None)
        view.failing = next(
            (run.status == "FAILED" for run in runs if run.status in ("FAILED", "SUCCEEDED")), False
        )
        view.attempts = next((run.attempt for run in runs if run.started_at), 0)
        if job.status != "SCHEDULED":
            return view
        states = {fire.state: fire for fire in self.fires.values()}
        if coming := states.get("head") or states.get("pending"):
            view.next_run_at = coming.due_at
        if running := states.get("leased"):
            view.status, view.attempts = "RUNNING", running.attempts
        elif self.awaits:
            names = [other.stored.definition.name or id_ for id_, other in self.awaits.items()]
            set_waiting(view, waiting.for_jobs(len(names), names))
        elif coming and coming.due_at <= now and task not in tasks:
            set_waiting(view, waiting.for_worker(task))
        elif (retry := states.get("pending")) and retry.attempts:
            set_waiting(view, waiting.FOR_RETRY)
        return view

    def run_of(self, ending: Ending, id_: int, now: datetime, attempt: Attempt | None) -> Run:
        fire_id = fire_id_of(ending.job_id, ending.scheduled_for)
        fire = self.fires.get(ending.scheduled_for)
        run = Run(
            run_id=str(id_),
            fire_id=fire_id,
            job_id=ending.job_id,
            job_name=self.stored.definition.name,
            type=self.stored.definition.task,
            status=ending.status,
            attempt=(fire.attempts if fire else 0) + (attempt is None),
            scheduled_for=ending.scheduled_for,
            started_at=attempt.started_at if attempt else None,
            finished_at=now,
            worker_id=attempt.worker_id if attempt else None,
            fence_token=ending.fence,
            result=Raw(ending.result or "null"),
            result_truncated=ending.result_truncated,
            error=ending.error,
            error_code=ending.error_code,
            count=ending.occurrences,
            trace_id=trace_id_of(fire_id),
        )
        if attempt and attempt.notes:
            note = attempt.notes.note()
            run.log, run.log_bytes = note.log or None, note.log_bytes
            if (note.fraction, note.message) != (None, None):
                run.progress = Progress(note.fraction, note.message)
        return run
