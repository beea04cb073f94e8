"""No statement reads more for there being many jobs, whatever the planner's statistics say."""

import itertools

import asyncpg
import pytest

from tests.support.installation import FAILURE, Api, eventually
from tests.support.pipelines import after
from tests.support.tasks import QUICK, Task, runs_reach
from tickwheel.store.jobs import lists
from tickwheel.store.lists import walks

STORED = 60_000

# Copies of the job `seed`, each with a future fire, a run, a label and a dead letter.
FILL = f"""
WITH copies AS (
    SELECT j.*, n, made, (lpad(to_hex((extract(epoch FROM made) * 1000)::bigint), 12, '0')
        || lpad(to_hex(n), 20, '0'))::uuid AS copy
    FROM jobs j, generate_series(1, {STORED}) n,
        LATERAL (SELECT created_at - n * interval '1 ms' AS made) earlier
), jobs AS (
    INSERT INTO jobs (id, name, holds_name, labels, created_at, updated_at, anchor, backoff_factor,
        backoff_initial, backoff_max, timeout, status, max_retries, is_alert, tenant, task, overlap,
        catch_up, lane, created_by, schedule, payload)
    SELECT copy, 'stored-' || n, true, labels, made, updated_at, anchor, backoff_factor,
        backoff_initial, backoff_max, timeout, status, max_retries, is_alert, tenant, task, overlap,
        catch_up, lane, created_by, schedule, payload FROM copies
), fires AS (
    INSERT INTO fires (job_id, scheduled_for, due_at, state, origin, bucket, lane)
    SELECT copy, at, at, 'pending', 'schedule', n % 256, lane
    FROM copies, LATERAL (SELECT now() + interval '1 day' + n * interval '1s' AS at) later
), labels AS (
    INSERT INTO job_labels SELECT tenant, labels[1], copy FROM copies
), letters AS (
    INSERT INTO dead_letters (fire_id, job_id, scheduled_for, attempts, tenant, task)
    SELECT copy, copy, now(), 1, tenant, task FROM copies
), samples AS (
    INSERT INTO alert_events (tenant, alert, kind, count, samples)
    SELECT tenant, 'gone', 'failed', 1, json_build_array(json_build_object('jobId', copy))
    FROM copies
), followers AS (
    INSERT INTO followers (tenant, job_id, not_before, awaited, condition)
    SELECT 'other', copy, now(), 1, 'finished' FROM copies
), links AS (
    INSERT INTO follows SELECT copy, id FROM copies
), notes AS (
    INSERT INTO run_notes SELECT copy, -n, now(), 1, 0, 0.5, NULL, '' FROM copies
), keys AS (
    INSERT INTO idempotency_keys SELECT tenant, n, '', '', now() + interval '23h' FROM copies
)
INSERT INTO job_runs (job_id, id, scheduled_for, finished_at, occurrences, attempt, status,
                      result_truncated, tenant, task)
SELECT copy, -n, now(), now(), 1, 1, 'SUCCEEDED', false, tenant, task FROM copies
"""

READ = """
SELECT relname, seq_tup_read AS rows FROM pg_stat_user_tables WHERE schemaname = current_schema
UNION ALL
SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes WHERE schemaname = current_schema
"""


async def disconnected(tw):
    """A connection's counts are complete once it has ended."""
    activity = "SELECT FROM pg_stat_activity WHERE application_name = $1"
    return not await tw.sql(activity, tw.namespace)


async def vacuumed(tw):
    """Any snapshot, even autovacuum's of another schema, keeps dead rows, which count as read."""
    await tw.sql("VACUUM (INDEX_CLEANUP ON) jobs, fires")
    return not await tw.sql(
        "SELECT FROM pg_stat_user_tables"
        " WHERE relid IN ('jobs'::regclass, 'fires'::regclass) AND n_dead_tup > 100"
    )


async def use_everything(tw):
    await tw.put("/v1/limits/few", {"concurrency": 2, "perKey": {"rate": 5}})
    await tw.put("/v1/holds/nobody", {})
    await tw.put("/v1/alerts/all", {"target": f"{tw.url}/healthz", "lateAfter": "1s"})
    mine = {"labels": {"kind": "used"}, "backoff": QUICK, "maxRetries": 1}
    jobs = await tw.create_many(
        [
            mine | {"type": "t"},
            mine | {"type": "t", "limitName": "few"},
            mine | {"type": "fails"},
            mine | {"type": "nobody", "deadline": "1s"},
            mine | {"type": "t", "overlap": "skip", "schedule": {"every": "1s", "count": 2}},
            mine | {"type": "fails", "name": "a"},
            mine | after("a", name="b", type="t"),
            mine | after("b", when="failed", type="t"),
        ]
    )
    await tw.put("/v1/jobs/follower", mine | after("stored-1", "a"))
    await tw.patch("/v1/jobs/follower", {"schedule": {"delay": "1h"}})
    for job in jobs:
        await tw.finished(job)
    await tw.put("/v1/holds/nobody", {})
    await tw.post("/v1/dead-letters/replay", {"filter": {"jobId": jobs[2]["jobId"]}})
    daily = mine | {"type": "t", "overlap": "queue", "schedule": {"cron": "@yearly"}}
    job = await tw.put("/v1/jobs/n", daily)
    await tw.put("/v1/jobs/n", daily | {"schedule": {"cron": "0 1 1 1 *"}})
    await tw.patch("/v1/jobs/n", {"labels": {"kind": "used", "more": "1"}})
    for action in ("pause", "resume", "trigger"):
        await tw.post(f"/v1/jobs/n/{action}")
    await tw.post(
        "/v1/jobs/n/backfill", {"startTime": "2020-01-01T00:00Z", "endTime": "2021-01-01T00:00Z"}
    )
    await runs_reach(tw, job, 2)
    for path in (
        *("jobs", "jobs/n", "jobs/n/events", "runs", "dead-letters", "tasks", "stats", "limits"),
        *("limits", "limits/few", "holds", "jobs/n?wait=1500ms"),
        *(f"jobs?status={status}" for status in ("SCHEDULED", "RUNNING", "FAILED")),
        *("jobs?type=fails", "jobs?lastRunStatus=SKIPPED", "jobs?namePrefix=stored-7"),
        *(f"{kind}?label=kind:used" for kind in ("jobs", "runs", "dead-letters")),
        *("jobs?failing=true", "jobs?waiting=true&label=kind:used"),
        *("jobs?label=kind:stored", "runs?status=FAILED", "runs?type=fails", "runs?errorCode=x"),
    ):
        assert (await tw.request("GET", f"/v1/{path}")).status == 200
    for paused in (True, False):
        await tw.patch("/v1/jobs?label=kind:used", {"paused": paused})
    await tw.delete("/v1/jobs", label="kind:used", abort="true")
    await tw.delete("/v1/dead-letters", label="kind:used")
    await tw.delete("/v1/jobs/n", erase="true")
    await tw.delete("/v1/jobs", label="kind:used", erase="true")


@pytest.fixture(params=["never", "empty", "with nothing in flight"])
async def stored(tw, request):
    """Many jobs, and statistics from the moment that the parameter names."""
    analyzed = request.param
    later = {"type": "t", "labels": {"kind": "stored"}, "schedule": {"delay": "1d"}}
    await tw.create(**later)
    await tw.stop_nodes()
    tables = "jobs, fires, job_runs, job_labels, dead_letters"
    tables += ", followers, follows, run_notes"
    for table in tables.replace("job_runs, ", "").split(", "):
        await tw.sql(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
    if analyzed == "empty":
        await tw.sql(f"VACUUM ANALYZE {tables}")
    await tw.sql(FILL)
    if analyzed == "with nothing in flight":
        await tw.sql(f"VACUUM ANALYZE {tables}")


async def test_work_does_not_grow_with_what_is_stored(tw, stored):
    await tw.start_node(database_url=f"{tw.postgres_url}?application_name={tw.namespace}")
    await tw.executor({"t": Task(), "fails": Task(FAILURE)})

    await use_everything(tw)

    await tw.stop_nodes()
    await eventually(lambda: disconnected(tw))
    read = dict(await tw.sql(READ))
    assert read["fires_by_lane"] > 0
    assert {name: rows for name, rows in read.items() if rows >= STORED / 2} == {}


LISTS = [
    *("order=nextRunAt", "waiting=true", "waiting=false", "failing=true", "failing=false"),
    *("nameContains=stored", "nameContains=none", "limitName=none", "order=name&failing=false"),
    *("order=nextRunAt&waiting=true", "order=nextRunAt&nameContains=none", "failing=true&type=t"),
    *("waiting=true&nameContains=none", "waiting=true&label=kind:stored&type=t"),
    "order=createdAt&nameContains=none",
]
SEARCHES = [
    f"waitingFor={reason}" for reason in ("any", "worker", "limit", "hold", "retry", "jobs")
]
# The same jobs in other plights: all due at one instant and failing, and then in a lane each.
CHANGES = [
    None,
    """WITH failed AS (UPDATE jobs SET last_attempt_failed = true)
    UPDATE fires SET due_at = now() - interval '1h'""",
    "UPDATE fires SET lane = lane || ' 0  ' || job_id",
]


async def test_a_page_of_jobs_reads_no_more_for_there_being_many(tw, stored, monkeypatch):
    for name, value in {"FEW_IDS": 200, "FEW_LANES": 10, "SCANNED": 200}.items():
        monkeypatch.setattr(walks, name, value)
    monkeypatch.setattr(lists, "PAGE_SECONDS", 0)
    keys = [tw.key, (await tw.tenant("other")).key]
    url = f"{tw.postgres_url}?application_name={tw.namespace}"
    for change in CHANGES:
        if change:
            writer = await asyncpg.connect(url, server_settings={"search_path": tw.namespace})
            await writer.execute(change)
            await writer.close()
            await eventually(lambda: vacuumed(tw))
        await eventually(lambda: disconnected(tw))
        before = dict(await tw.sql(READ))
        await tw.start_node(database_url=url, roles="gateway")

        for key, query in itertools.product(keys, LISTS):
            api, path = Api(tw.http, tw.url, key), f"/v1/jobs?{query}&limit=10"
            if cursor := (await api.get(path))["nextCursor"]:
                await api.get(f"{path}&cursor={cursor}")
        form = {"data": {"key": tw.key}, "allow_redirects": False}
        async with tw.http.post(f"{tw.url}/ui/sign-in", **form) as reply:
            cookie = {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}
        for query in SEARCHES:
            async with tw.http.get(f"{tw.url}/ui/jobs?{query}", headers=cookie) as reply:
                assert (reply.status, reply.history) == (200, ())

        await tw.stop_nodes()
        await eventually(lambda: disconnected(tw))
        read = {name: rows - before[name] for name, rows in await tw.sql(READ)}
        assert {name: rows for name, rows in read.items() if rows >= STORED / 2} == {}, change


async def test_passing_on_the_turn_does_not_read_the_fires_that_wait_for_it(idle):
    await idle.start_node(database_url=f"{idle.postgres_url}?application_name={idle.namespace}")
    job = await idle.create(type="t", overlap="queue", schedule={"cron": "0 0 * * *"})
    decade = {"startTime": "2010-01-01T00:00Z", "endTime": "2020-01-01T00:00Z"}
    waiting = (await idle.post(f"/v1/jobs/{job['jobId']}/backfill", decade))["count"]
    await idle.executor({"t": (task := Task())})

    await task.started(200)

    await idle.stop_nodes()
    await eventually(lambda: disconnected(idle))
    assert task.times == sorted(task.times)
    read = dict(await idle.sql(READ))
    # The backfill itself reads them a few times, and each fire then a few rows.
    assert read["fires_pkey"] + read["fires_by_turn"] < 10 * waiting + 100 * len(task.times)
