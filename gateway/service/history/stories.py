"""Finds one fire of a job, and gathers its attempts.

A fire's id is a hash, and history has no index by fire: that would cost every run. So both are
searched for among the job's runs, in bounded steps, from the places where they are likely to be.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from ....domain.firing.stories import OpenFire, Story
from ....domain.ids import fire_id_of
from ....domain.models import DeadLetter
from ....store.history.open_fires import fire_at, letter_of_fire, time_of_fire
from ....store.history.search import Place, Search, search_runs
from ....store.jobs.history import RunFilter, list_running
from ....store.jobs.lists import ListedJob
from ....store.jobs.runs import StoredRun
from ....store.session import Session
from .runs import run_views

MOST_ATTEMPTS = 30
_LATEST_ATTEMPTS = 5
# A dead letter is dated a little before its last run, by the start of their transaction.
_WITH_ITS_LETTER = timedelta(minutes=1)
_MICROSECOND = timedelta(microseconds=1)


class Clues(NamedTuple):
    """What a link knows of a fire, which spares a search. None of it is trusted."""

    at: datetime | None = None  # its scheduled time
    near: datetime | None = None  # when one of its runs ended


async def locate(
    session: Session, row: ListedJob, fire_id: str, clues: Clues, before: Place | None
) -> Clues | Place | None:
    """Clues that hold, or the place that the search has reached. None if there is no such fire."""
    job = row.job

    def is_it(at: datetime | None) -> bool:
        return at is not None and fire_id_of(job.id, at) == fire_id

    if is_it(clues.at):
        return clues
    for run in (row.last_run, row.last_failure):
        if run and is_it(run.scheduled_for):
            return Clues(run.scheduled_for, run.finished_at)
    if is_it(at := await time_of_fire(session, job.id, fire_id)):
        return Clues(at)
    if letter := await letter_of_fire(session, job.id, fire_id):
        return Clues(letter.scheduled_for)
    runs, reached = await search_runs(
        session, Search(job.tenant, job.id, fire_id=fire_id), before, 1
    )
    if runs and is_it(runs[0].scheduled_for):
        return Clues(runs[0].scheduled_for, runs[0].finished_at)
    return reached


async def story_of(
    session: Session, row: ListedJob, at: datetime, near: datetime | None, after: Place | None
) -> tuple[Story, Place | None]:
    """With the first attempts from `after` on, and the latest. More may lie past the place."""
    job_id = row.job.id
    fire_id, fire = fire_id_of(job_id, at), await fire_at(session, job_id, at)
    for _ in range(3):  # it may move on between the reads
        letter = None if fire else await letter_of_fire(session, job_id, fire_id)
        runs, reached = await _attempts(session, row, at, near, after, fire, letter)
        before, fire = fire, await fire_at(session, job_id, at)
        if fire == before:
            break
    return Story(fire_id, at, before, await run_views(session, runs), letter), reached


async def _attempts(
    session: Session,
    row: ListedJob,
    at: datetime,
    near: datetime | None,
    after: Place | None,
    fire: OpenFire | None,
    letter: DeadLetter | None,
) -> tuple[list[StoredRun], Place | None]:
    """Newest first."""
    job = row.job
    # A fire that is given up before it is due has a run from before its time.
    search = Search(job.tenant, job.id, start=min(at, near or at), scheduled_for=at)
    runs, reached = await search_runs(
        session, search._replace(oldest_first=True), after, MOST_ATTEMPTS
    )
    filled = len(runs) == MOST_ATTEMPTS
    if reached or after:
        given_up = letter.failed_at + _WITH_ITS_LETTER if letter else None
        for end in {near and near + _MICROSECOND, given_up, None}:
            latest = search._replace(end=end)
            runs += (await search_runs(session, latest, None, _LATEST_ATTEMPTS, one_step=True)).runs
    # The job's own copies outlive history.
    runs += [run for run in (row.last_run, row.last_failure) if run and run.scheduled_for == at]
    found = {run.id: run for run in runs}
    runs = sorted(found.values(), key=lambda run: (run.finished_at, run.id), reverse=True)
    if fire and fire.started_at and fire.fence and fire.fence not in found:
        running = await list_running(session, job.tenant, RunFilter(job.id), fire.fence + 1, 1)
        runs = [run for run in running if run.id == fire.fence] + runs
    return runs, None if not filled and _are_all(runs, fire, letter) else reached


def _are_all(runs: list[StoredRun], fire: OpenFire | None, letter: DeadLetter | None) -> bool:
    """Whether they count up to the attempt that is known to be the last so far."""
    numbers = [run.attempt for run in reversed(runs)]
    if fire:
        last = fire.attempts if fire.origin != "replay" else -1
    elif letter:
        last = letter.attempts
    else:
        last = numbers[-1] if runs and runs[0].status == "SUCCEEDED" else -1
    return last >= 0 and numbers == list(range(1, min(last, len(numbers) + 1) + 1))
