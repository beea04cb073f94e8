"""Notes that come late, twice or in a race, and how long they are kept."""

import gzip
import json
import random
from datetime import timedelta

import pytest

from tests.support.aging import days_ago, is_dropped
from tests.support.attempts import an_attempt
from tests.support.installation import FAILURE, SUCCESS, eventually
from tests.support.tasks import Task
from tickwheel.actors.scheduler.janitor import Janitor
from tickwheel.domain.firing.notes import Notes
from tickwheel.domain.wire import MAX_LOG_BYTES, Report
from tickwheel.store.fires.finish import finish
from tickwheel.store.notes.writing import write_notes
from tickwheel.store.upkeep import partitions


@pytest.fixture
async def fire(tw):
    """One that is running. Its executor knows nothing of the notes that a test makes."""
    await tw.executor({"t": (task := Task(held=True))}, lease=600)
    await tw.create(type="t", name="export", maxRetries=0, timeout="1h")
    return (await task.started())[0].fire


def a_note(fire):
    notes = Notes(fire)
    notes.add_log("hello")
    return notes.note()


async def write(tw, *notes):
    async with tw.db.session() as session:
        return await write_notes(session, notes)


async def end(tw, fire, outcome, *notes):
    async with tw.db.transaction() as session:
        report = Report(fire.job_id, fire.scheduled_for, fire.fence, outcome)
        return await finish(session, [report], notes)


async def test_the_log_is_right_however_notes_are_lost_repeated_or_delayed(tw, fire):
    chance, notes, whole, sent = random.Random(1), Notes(fire), b"", []
    for step in range(300):
        size = chance.choice([0, 1, 30, 900, 900, 9000, 20_000])
        text = "".join(chance.choices("ab\né€🙂", k=size))
        notes.add_log(text)
        notes.set_progress(step / 300, None)
        whole += text.encode()
        sent.append(note := notes.note())
        if chance.random() < 0.3:
            continue
        await write(tw, *chance.sample(sent, 1), note)
        await write(tw, chance.choice(sent))
        if chance.random() < 0.6:
            notes.confirm(note)
        ((stored, length, fraction),) = await tw.sql(
            "SELECT log, log_bytes, fraction FROM run_notes"
        )
        assert stored.decode(errors="ignore") == whole[-MAX_LOG_BYTES:].decode(errors="ignore")
        assert (length, fraction) == (len(whole), step / 300)


async def test_nothing_is_written_under_another_fence_or_once_the_fire_has_gone(tw, fire):
    stale = an_attempt(job_id=fire.job_id, scheduled_for=fire.scheduled_for, fence=fire.fence - 1)
    assert await write(tw, a_note(stale.fire)) == set()
    async with tw.db.transaction() as removing:
        await removing.execute("DELETE FROM fires")
        assert await write(tw, a_note(fire)) == set()
    assert await write(tw, a_note(fire)) == await end(tw, fire, SUCCESS, a_note(fire)) == set()
    assert await tw.sql("SELECT FROM run_notes") == []


@pytest.mark.parametrize("table", ["fires", "jobs"])
async def test_an_outcome_is_not_recorded_without_its_last_note(tw, fire, table):
    async with tw.db.transaction() as other:
        await other.execute(f"SELECT FROM {table} FOR UPDATE")
        assert await end(tw, fire, SUCCESS, a_note(fire)) == set()
    assert await end(tw, fire, SUCCESS, a_note(fire)) == {fire.fence}
    assert [run["log"] for run in await tw.all("/v1/runs")] == ["hello"]


async def tidy(tw):
    janitor = Janitor(tw.db, tw.settings(), "test", None)
    for chore in ("jobs", "run_notes"):
        await janitor.chores[chore][0]()


async def test_an_old_note_stays_while_its_attempt_runs_and_then_with_its_run(tw, fire):
    await write(tw, a_note(fire))
    await tw.sql("UPDATE run_notes SET noted_at = now() - interval '20d'")
    await tidy(tw)
    await end(tw, fire, FAILURE)
    await tidy(tw)
    assert [run["log"] for run in await tw.all("/v1/runs")] == ["hello"]


async def test_notes_and_the_jobs_name_reach_the_archive_and_go_after_it(tw, fire, tmp_path):
    await end(tw, fire, SUCCESS, a_note(fire))
    await tw.stop_nodes()
    ((today,),) = await tw.sql("SELECT timezone('UTC', finished_at)::date FROM job_runs")
    day = days_ago(20)
    async with tw.db.transaction() as session:
        await partitions.create_partitions(session, [day])
    for table, at in {
        "job_runs": "finished_at",
        "jobs": "finished_at",
        "run_notes": "noted_at",
    }.items():
        await tw.sql(
            f"UPDATE {table} SET {at} = {at} - $1::interval", timedelta((today - day).days)
        )
    await tidy(tw)

    await tw.start_node(archive_url=tmp_path)
    await eventually(lambda: is_dropped(tw, day))
    await tidy(tw)

    (part,) = tmp_path.rglob("*.gz")
    run = json.loads(gzip.decompress(part.read_bytes()))
    assert (run["jobName"], run["log"]) == ("export", "hello")
    assert await tw.sql("SELECT FROM run_notes UNION ALL SELECT FROM jobs") == []
