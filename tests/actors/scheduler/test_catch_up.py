"""What becomes of fires that fell due while nothing could run them."""

from datetime import timedelta

import pytest

from tests.support.installation import eventually
from tests.support.tasks import Task, no_fires_left, now, rewind, runs_reach, time_of
from tickwheel.domain.firing.heads import MOST_WAITING

HOUR = timedelta(hours=1)


async def after_an_outage(tw, length, **job):
    """Gives the job, and the time of its first occurrence in an outage of `length`."""
    job = await tw.create(type="t", paused=True, **job)
    await tw.stop_nodes()
    # Paused until now, so that it could not fire while the nodes were stopping.
    ((first,),) = await tw.sql(
        """WITH resumed AS (UPDATE jobs SET status = 'SCHEDULED')
        UPDATE fires SET state = CASE state WHEN 'held' THEN 'pending' ELSE 'head' END::fire_state
        RETURNING scheduled_for"""
    )
    await rewind(tw, job, length)
    await tw.start_node()
    return job, first - length


async def test_jobs_that_fell_due_while_everything_was_stopped_run_on_restart(tw):
    once = await tw.create(type="t", schedule={"delay": "1s"})
    cron = await tw.create(type="t", schedule={"every": "1s", "count": 2})
    await tw.stop_nodes()
    await eventually(lambda: now() > time_of(cron["nextRunAt"]) + timedelta(seconds=1))

    await tw.start_node()
    await tw.executor({"t": Task()})

    await no_fires_left(tw)
    assert [run["status"] for run in await tw.runs(once)] == ["SUCCEEDED"]
    assert [run["status"] for run in await tw.runs(cron)] == ["SUCCEEDED"] * 2


async def test_a_one_off_runs_however_late_it_is(tw):
    job, due = await after_an_outage(tw, 400 * HOUR, schedule={"delay": "1h"}, catchUp="none")
    await tw.executor({"t": (task := Task())})

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    assert task.times == [due]


@pytest.mark.parametrize(
    ("catch_up", "ran", "skipped"),
    [("latest", [4], 4), ("all", [0, 1, 2, 3, 4], 0), ("none", [], 5)],
)
async def test_catch_up_decides_which_missed_occurrences_run(tw, catch_up, ran, skipped):
    job, first = await after_an_outage(tw, 5.5 * HOUR, schedule={"every": "1h"}, catchUp=catch_up)
    await tw.executor({"t": (task := Task())}, concurrency=1)

    runs = await runs_reach(tw, job, len(ran) + bool(skipped))

    assert task.times == [first + n * HOUR for n in ran]
    skips = [(r["count"], r["errorCode"]) for r in runs if r["status"] == "SKIPPED"]
    assert skips == ([(skipped, "missed")] if skipped else [])
    assert time_of((await tw.job(job))["nextRunAt"]) == first + 5 * HOUR


async def test_skipped_occurrences_use_up_the_count(tw):
    job, first = await after_an_outage(tw, 9.5 * HOUR, schedule={"every": "1h", "count": 3})
    await tw.executor({"t": (task := Task())})

    assert (await tw.finished(job))["status"] == "SUCCEEDED"
    assert task.times == [first + 2 * HOUR]


@pytest.mark.parametrize("schedule", [{"cron": "* * * * * *"}, {"every": "1s"}])
async def test_two_missed_weeks_of_every_second_leave_one_row_and_a_minute_of_fires(tw, schedule):
    job, first = await after_an_outage(tw, timedelta(weeks=2), schedule=schedule, catchUp="none")

    skip = (await runs_reach(tw, job, 1))[0]

    assert 14 * 86400 - 61 <= skip["count"] <= (now() - first).total_seconds() - 59
    assert time_of(skip["scheduledFor"]) == first
    assert f"{skip['count']:,} occurrences from " in skip["error"]
    assert len(await tw.sql("SELECT FROM fires")) < 100


async def test_catching_up_on_all_of_two_weeks_keeps_a_bounded_number_waiting(tw):
    _, first = await after_an_outage(
        tw, timedelta(weeks=2), schedule={"every": "1s"}, catchUp="all"
    )

    async def waiting():
        return len(await tw.sql("SELECT FROM fires WHERE state <> 'head'"))

    assert await eventually(waiting) == MOST_WAITING
    await tw.executor({"t": (task := Task())}, concurrency=100, lease=30)
    await task.started(MOST_WAITING * 2)
    assert await waiting() <= MOST_WAITING + 200
    assert sorted(task.times)[:MOST_WAITING] == [
        first + timedelta(seconds=n) for n in range(MOST_WAITING)
    ]


async def test_fires_that_wait_for_a_worker_are_given_up_but_the_latest(tw):
    job, first = await after_an_outage(tw, 1.5 * HOUR, schedule={"every": "1h"})
    await tw.until(job, waitingFor="worker")
    await eventually(lambda: tw.sql("SELECT FROM fires WHERE state = 'pending'"))

    await rewind(tw, job, HOUR)

    (skip,) = await runs_reach(tw, job, 1)
    assert (skip["errorCode"], time_of(skip["scheduledFor"])) == ("missed", first - HOUR)
    await tw.executor({"t": (task := Task())})
    await runs_reach(tw, job, 2)
    assert task.times == [first]


async def test_a_deadline_comes_before_catch_up(tw):
    job, first = await after_an_outage(
        tw, 5.5 * HOUR, schedule={"every": "1h"}, catchUp="all", deadline="2h"
    )
    await tw.executor({"t": (task := Task())}, concurrency=1)

    skip, *_ = await runs_reach(tw, job, 3)

    assert (skip["errorCode"], skip["count"]) == ("deadline", 3)
    assert task.times == [first + 3 * HOUR, first + 4 * HOUR]
