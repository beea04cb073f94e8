"""The short way of recording a success leaves what the general way leaves."""

from contextlib import suppress

from tests.support.tasks import Task
from tickwheel.domain.firing.endings import reported
from tickwheel.domain.wire import Outcome, Report
from tickwheel.store.fires.record import record, record_successes

# With the moment of recording reduced to whether there is one.
STATE = """
SELECT to_jsonb(j) #- '{last_run, finished_at}' || jsonb_build_object(
        'finished_at', finished_at IS NOT NULL,
        'fires', ARRAY(SELECT f FROM fires f WHERE job_id = j.id ORDER BY scheduled_for),
        'endings', ARRAY(SELECT status FROM endings WHERE job_id = j.id),
        'runs', ARRAY(SELECT to_jsonb(r) - 'finished_at' FROM job_runs r WHERE job_id = j.id))
FROM jobs j ORDER BY id
"""


class Undo(Exception):
    pass


async def after(tw, record):
    with suppress(Undo):
        async with tw.db.transaction() as session:
            await record(session)
            state = await session.fetch(STATE)
            raise Undo
    session.news.finished.sort()
    return state, session.news, session.tallies


async def test_both_ways_agree_and_the_short_one_leaves_what_is_not_plain(tw):
    task = Task(held=True)
    await tw.executor({"t": task}, lease=600)
    yearly = {"schedule": {"cron": "@yearly"}}
    plain = ("once", "cancelled", "paused", "yearly", "followed")
    for name in ("once", "cancelled", "paused", "failing", "followed"):
        await tw.create(type="t", name=name)
    await tw.create(type="t", name="serial", overlap="queue")
    await tw.create(type="t", name="yearly", **yearly)
    await tw.create(type="t", name="waiting", after={"jobs": ["followed", "cancelled"]})
    for name in ("yearly", "waiting"):
        await tw.post(f"/v1/jobs/{name}/trigger")
    await task.started(8)
    await tw.delete("/v1/jobs/cancelled")
    await tw.post("/v1/jobs/paused/pause")
    await tw.sql("UPDATE jobs SET failing = true WHERE name = 'failing'")
    await tw.stop_nodes()
    names = dict(await tw.sql("SELECT id::text, name FROM jobs"))
    fires = [attempt.fire for attempt in task.attempts]
    reports = [
        Report(f.job_id, f.scheduled_for, f.fence, Outcome("SUCCEEDED", '"ok"')) for f in fires
    ]
    stale = [Report(r.job_id, r.scheduled_for, r.fence + 1000, r.outcome) for r in reports]
    general = [reported(report) for report in reports if names[report.job_id] in plain]

    short = await after(tw, lambda session: record_successes(session, stale + reports + reports))

    assert short == await after(tw, lambda session: record(session, general))
    assert sum(short[1].ended.values()) == len(plain)
    assert short[1].endings == ["acme"]
