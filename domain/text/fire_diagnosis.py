"""Says in a sentence where one fire stands, or how it ended."""

from collections.abc import Sequence
from datetime import datetime

from ..firing.stories import OpenFire, Story
from ..models import Run
from .diagnosis import Finding, how_it_ended, moment, overdue, retrying
from .figures import distance
from .phrases import counted, relative

_TRACELESS = Finding(
    "quiet",
    "No attempt at it is in history",
    "It was dropped before it fell due, or its history is no longer kept.",
)


def of_fire(
    story: Story, obstacles: Sequence[Finding], timezone: str | None, now: datetime
) -> list[Finding]:
    """`obstacles` are what keeps it from starting, if it waits."""
    fire, latest = story.open, story.latest
    if fire is None:
        return [_ending(story, now)]
    if fire.started_at:
        return [_running(fire, latest, now)]
    if retry := story.retry:
        wait = retrying(retry.after, retry.due_at, timezone, now)
        return [wait, *obstacles] if fire.due_at > now else [*obstacles, wait]
    if fire.due_at > now:
        headline = f"Due {relative(fire.due_at, now)}"
        return [Finding("busy", headline, f"At {moment(fire.due_at, timezone)}."), *obstacles]
    return [*obstacles] or [Finding("busy", "On its way to a worker")]


def still_running(fires: Sequence[OpenFire]) -> list[Finding]:
    """For a job whose status, being paused or cancelled, does not tell of its attempts."""
    if not (running := [fire for fire in fires if fire.started_at]):
        return []
    headline = "An attempt is still running" if len(running) == 1 else "Attempts are still running"
    if all(fire.aborted for fire in running):
        return [Finding("busy", headline, "The worker is being told to stop.")]
    return [Finding("busy", headline, "What has started runs to its end, unless it is aborted.")]


def _running(fire: OpenFire, run: Run | None, now: datetime) -> Finding:
    if run and run.overdue:
        return overdue(fire.attempts)
    if fire.aborted:
        detail = "Its worker is told within seconds. The fire will not be retried."
        return Finding("warn", f"Attempt {fire.attempts} is being aborted", detail)
    detail = f"It started {distance(fire.started_at or now, now)}."
    if fire.dropped:
        detail += " Its job has been cancelled or rescheduled, so it will not be retried."
    return Finding("busy", f"Attempt {fire.attempts} is running", detail)


def _ending(story: Story, now: datetime) -> Finding:
    run = story.latest
    if letter := story.letter:
        detail = (
            f"It gave up {relative(letter.failed_at, now)}, after"
            f" {counted(letter.attempts, 'attempt')}, and is a dead letter."
        )
        return Finding("bad", "Failed for good", detail, letter.error, see="dead-letters")
    if run is None:
        return _TRACELESS
    ending = f"{how_it_ended(run).removeprefix('was ')} {relative(run.finished_at or now, now)}"
    headline = ending[:1].upper() + ending[1:]
    if run.status == "SUCCEEDED":
        return Finding("good", headline, f"On attempt {run.attempt}." if run.attempt > 1 else "")
    if run.status in ("FAILED", "TIMED_OUT"):
        return Finding("bad", headline, "No retry is awaited, and it is no dead letter.", run.error)
    return Finding("quiet", headline, error=run.error)
