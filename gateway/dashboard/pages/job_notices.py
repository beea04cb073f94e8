"""What a job's page and a fire's page say of the action that led there.

A notice stays while what it tells of goes on, and for a little after that has ended. It goes at
once when something else has made it untrue.
"""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from ....domain.models import FINISHED, Job, Run
from ....domain.text.diagnosis import Finding, how_it_ended, was_skipped
from ....domain.text.figures import distance
from ....domain.text.phrases import gist, listed
from ....domain.timing.times import parse_time
from ...service.history.fires import FireReport
from ...service.history.jobs import JobReport
from ...service.history.stories import Clues
from ..receipts import Notice, Receipt
from ..visit import Visit, address

_NOT_DONE = {
    "trigger": "Nothing was triggered",
    "pause": "Nothing was paused",
    "resume": "Nothing was resumed",
    "cancel": "Nothing was cancelled",
}


async def notices_of_job(visit: Visit, report: JobReport) -> list[Notice]:
    done, now = visit.done, visit.now
    if done is None:
        return []
    if done.facts.get("refused"):
        notice = _refused(done, report.job, now)
    elif done.action == "trigger":
        clues = Clues(parse_time(done.facts["at"], "at"))
        fires = visit.service.history.fires
        fire = await fires.report(visit.call, report.job.job_id, done.facts["fire"], clues)
        notice = _triggered(done, fire, now) if isinstance(fire, FireReport) else None
    elif done.action == "cancel":
        notice = _cancelled(done, report, now)
    elif not done.is_fresh(now):
        notice = None
    elif done.action in ("pause", "resume"):
        notice = (_paused if done.action == "pause" else _resumed)(done, report)
    else:
        notice = _saved(done, report.job)
    return ([notice] if notice else []) + _warnings(done, report, now)


def notices_of_fire(visit: Visit, report: FireReport) -> list[Notice]:
    done, story = visit.done, report.story
    if done is None or done.action != "abort":
        return []
    was, run = done.facts["was"], story.latest
    if story.open and story.open.aborted:
        who = "The attempt was" if was == "running" else "The attempt had already been"
        return [Notice("busy", f"{who} told to stop, and has not stopped yet.")]
    ended = run.finished_at if run and was != "over" else None
    # If it is open again, it has been replayed since.
    if story.open or not _is_fresh(done, ended, visit.now):
        return []
    if was == "over":
        how = f": it {how_it_ended(run)}" if run else ""
        return [Notice("warn", f"Nothing was aborted. The fire had already ended{how}.")]
    rest = _what_of_the_job(report.job)
    if was == "waiting":
        return [Notice("good", f"The fire was given up, and will not run. {rest}")]
    if run and run.status != "CANCELLED":
        text = f"The abort came too late: attempt {run.attempt} {how_it_ended(run)} by itself."
        return [Notice("warn", f"{text} {rest}")]
    return [Notice("good", f"The attempt was aborted, and has stopped. {rest}")]


def _what_of_the_job(job: Job) -> str:
    if job.status == "CANCELLED":
        return "The job is cancelled."
    if job.status in FINISHED:
        return "The job has nothing more to run."
    return "The job stays paused." if job.paused else "The job goes on."


def _is_fresh(done: Receipt, ended: datetime | None, now: datetime) -> bool:
    return replace(done, at=max(done.at, ended or done.at)).is_fresh(now)


def _refused(done: Receipt, job: Job, now: datetime) -> Notice | None:
    if not done.is_fresh(now) or job.status not in FINISHED:
        return None
    why = {"SUCCEEDED": "had already run, and succeeded", "FAILED": "had already failed for good"}
    how = "had been skipped" if was_skipped(job) else why.get(job.status, "had been cancelled")
    return Notice("warn", f"{_NOT_DONE[done.action]}: the job {how}.")


def _triggered(done: Receipt, report: FireReport, now: datetime) -> Notice | None:
    story, first = report.story, report.findings[0]
    fire, run = story.open, story.latest
    path = f"jobs/{report.job.job_id}/fires/{story.fire_id}"
    link = "See the fire", address(path, at=done.facts["at"])
    if fire and fire.started_at:
        return Notice(first.tone, f"The extra fire has started: {_clause(first)}.", link)
    if fire and fire.attempts:
        how = f"ran and {how_it_ended(run)}" if run else "ran"
        onward = f"Its next attempt is due {distance(fire.due_at, now)}."
        if fire.due_at <= now:
            onward = f"Its next attempt has not started: {_clause(first)}."
        return Notice("warn", f"The extra fire {how}. {onward}", link)
    if fire:
        return Notice(first.tone, f"The extra fire has not started: {_clause(first)}.", link)
    if run is None or not _is_fresh(done, run.finished_at, now):
        return None
    if run.started_at is None:
        return Notice("warn", f"The extra fire did not run. It {_outcome(run)}", link)
    return Notice(_tone(run), f"The extra fire ran and {_outcome(run)}", link)


def _cancelled(done: Receipt, report: JobReport, now: datetime) -> Notice | None:
    text = (
        "The job was cancelled" if done.facts["changed"] else "The job had already been cancelled"
    )
    if running := [fire for fire in report.fires if fire.started_at]:
        if all(fire.aborted for fire in running):
            return Notice(
                "busy", f"{text}. What it runs was told to stop, and has not stopped yet."
            )
        return Notice("warn", f"{text}, but an attempt had already started, and is still running.")
    run = report.job.last_run
    if run is None or run.started_at is None or run.run_id == done.facts["last_run"]:
        return Notice("good", f"{text}.") if done.is_fresh(now) else None
    if not _is_fresh(done, run.finished_at, now):
        return None
    if run.status == "CANCELLED":
        return Notice("good", f"{text}, and its running attempt was aborted.")
    return Notice("warn", f"{text}, but an attempt had already started, and {_outcome(run)}")


def _paused(done: Receipt, report: JobReport) -> Notice | None:
    if not report.job.paused:
        return None
    text = "The job was paused" if done.facts["changed"] else "The job was already paused"
    if any(fire.started_at for fire in report.fires):
        return Notice("warn", f"{text}, but an attempt had already started, and is still running.")
    return Notice("good", f"{text}.")


def _resumed(done: Receipt, report: JobReport) -> Notice | None:
    job = report.job
    if job.status in ("PAUSED", "CANCELLED"):
        return None
    text = "The job was resumed" if done.facts["changed"] else "The job was not paused"
    if stop := next((f for f in report.findings if f.see in ("workers", "limit", "holds")), None):
        return Notice("warn", f"{text}, but its fires cannot start yet: {_clause(stop)}.")
    return Notice("good", f"{text}.")


def _saved(done: Receipt, job: Job) -> Notice | None:
    if job.status == "CANCELLED":
        return None
    if done.action == "create":
        return Notice("good", "The job was created.")
    if done.action != "edit":
        return None
    if not done.facts["changed"]:
        return Notice("quiet", "Nothing was changed: the job already had these values.")
    text = f"The job was saved. Changed: {listed(done.facts['changed'])}."
    if job.version != done.facts["version"]:
        return Notice("warn", f"{text} It has been changed again since.")
    if job.status == "FAILED":
        link = "Its dead letters", address("dead-letters", job=job.job_id)
        return Notice("warn", f"{text} It stays failed until it is replayed or triggered.", link)
    return Notice("good", text)


def _warnings(done: Receipt, report: JobReport, now: datetime) -> list[Notice]:
    """Those of a save, for as long as the job is as it was saved and has more to run."""
    job = report.job
    if job.version != done.facts.get("version", 1):
        return []
    if job.status == "CANCELLED" or (job.status in FINISHED and not done.is_fresh(now)):
        return []
    return [
        Notice("warn", warning if warning.endswith("?") else f"{warning}.")
        for warning in done.facts.get("warnings", ())
        if not (report.has_worker and warning.startswith("no worker"))
    ]


def _clause(finding: Finding) -> str:
    return finding.headline[:1].lower() + finding.headline[1:]


def _tone(run: Run) -> Literal["good", "bad", "warn"]:
    return "good" if run.status == "SUCCEEDED" else "warn" if run.status == "CANCELLED" else "bad"


def _outcome(run: Run) -> str:
    """Only Tickwheel's own words are quoted, since a notice sets backticks as code."""
    why = f": {gist(run.error)}" if run.started_at is None and run.error else ""
    return f"{how_it_ended(run)}{why}."
