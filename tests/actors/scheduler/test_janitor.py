import asyncio
from datetime import timedelta

import asyncpg
import pytest

from tests.support.aging import add_history, days_ago, history_days, is_dropped
from tests.support.installation import FAILURE, SUCCESS, Running, eventually
from tickwheel.actors.scheduler.janitor import Janitor
from tickwheel.store.upkeep import partitions, retention, vacuum

STEP = retention.STEP


async def do(tw, *chores, **settings):
    """One pass of each chore."""
    janitor = Janitor(tw.db, tw.settings(**settings), "test", None)
    for chore in chores:
        await janitor.chores[chore][0]()


async def count(tw, rows):
    return (await tw.sql(f"SELECT count(*) FROM {rows}"))[0][0]


async def fail(attempt):
    return FAILURE


async def test_a_node_drops_expired_days_and_no_others(idle):
    for age in (3, 5, 6):
        await add_history(idle, days_ago(age))
    await idle.start_node(history_retention="4d")
    await eventually(lambda: is_dropped(idle, days_ago(6)))
    await eventually(lambda: is_dropped(idle, days_ago(5)))
    assert len(await idle.all("/v1/runs")) == 1


async def test_a_day_stays_until_its_last_run_has_expired(idle):
    await add_history(idle, days_ago(2))
    async with idle.db.transaction() as session:
        age = await session.fetchval("SELECT now() - max(finished_at) FROM job_runs")
        assert await partitions.expired_days(session, age) == []
        assert await partitions.expired_days(session, age - timedelta.resolution) == [days_ago(2)]


async def test_missing_partitions_are_made_weeks_ahead(idle):
    for ahead in (3, 14):
        async with idle.db.transaction() as session:
            await partitions.drop_partition(session, days_ago(-ahead))
    await do(idle, "partitions")
    assert {days_ago(-ahead) for ahead in range(15)} <= set(await history_days(idle))


async def test_a_long_reader_of_history_puts_off_the_drop_and_holds_up_no_run(idle, receiver):
    await add_history(idle, days_ago(20))
    reader = await asyncpg.connect(idle.postgres_url)
    try:
        await reader.execute(f'BEGIN; SELECT FROM "{idle.namespace}".job_runs')
        janitor = (await idle.start_node()).subject.janitor
        assert "in use" in await eventually(lambda: janitor.failing.get("history"))
        await idle.until(await idle.create(target=receiver.url), status="SUCCEEDED")
    finally:
        await reader.close()
    await idle.stop_nodes()
    await do(idle, "history")
    assert days_ago(20) not in await history_days(idle)


async def test_old_finished_jobs_go_with_their_labels_and_events(tw):
    job = {"type": "mail", "paused": True}
    await tw.create_many([job | {"labels": {"age": "old", "a": "b"}}] * (STEP + 5))
    young = await tw.create(**job, labels={"age": "young"})
    waiting = await tw.create(**job)
    await tw.delete("/v1/jobs", label="age:old")
    await tw.delete(f"/v1/jobs/{young['jobId']}")
    await tw.sql("UPDATE jobs SET created_at = created_at - interval '1 year'")
    await tw.sql("UPDATE jobs SET finished_at = now() - interval '15d' WHERE 'a:b' = ANY (labels)")
    await tw.sql(
        "UPDATE jobs SET finished_at = now() - interval '13d' WHERE labels = '{age:young}'"
    )
    await do(tw, "jobs")
    assert {j["jobId"] for j in await tw.all("/v1/jobs")} == {young["jobId"], waiting["jobId"]}
    assert await count(tw, "job_labels") == await count(tw, "job_events") == 1


async def test_a_dead_letter_keeps_its_job_until_it_expires_itself(tw):
    await tw.executor({"mail": fail})
    job = await tw.finished(await tw.create(type="mail", maxRetries=0))
    await tw.sql("UPDATE jobs SET finished_at = now() - interval '29d'")
    await tw.sql("UPDATE dead_letters SET failed_at = now() - interval '29d'")
    await do(tw, "dead_letters", "jobs")
    assert [letter["jobId"] for letter in await tw.all("/v1/dead-letters")] == [job["jobId"]]
    assert (await tw.job(job))["status"] == "FAILED"

    await do(tw, "dead_letters", "jobs", dead_letter_retention="28d")
    assert await tw.all("/v1/dead-letters") == await tw.all("/v1/jobs") == []


async def test_a_cancelled_job_stays_while_an_attempt_runs(tw):
    release = asyncio.Event()

    async def slow(attempt):
        await release.wait()
        return SUCCESS

    await tw.executor({"mail": slow})
    job = await tw.until(await tw.create(type="mail"), status="RUNNING")
    await tw.delete(f"/v1/jobs/{job['jobId']}")
    await tw.sql("UPDATE jobs SET finished_at = now() - interval '15d'")
    await do(tw, "jobs")
    release.set()
    await eventually(lambda: tw.all("/v1/runs", status="SUCCEEDED"))
    await do(tw, "jobs")
    assert await tw.all("/v1/jobs") == []


async def test_jobs_that_stay_do_not_hide_those_behind_them(tw):
    await tw.create_many([{"type": "mail", "paused": True}] * (STEP + 1))
    await tw.sql("UPDATE jobs SET finished_at = now() - interval '15d'")
    await tw.sql("DELETE FROM fires WHERE job_id = (SELECT id FROM jobs ORDER BY id DESC LIMIT 1)")
    await do(tw, "jobs")
    assert await count(tw, "jobs") == STEP


async def test_a_job_keeps_its_latest_events_and_all_recent_ones(idle):
    for old, recent in ((2 * STEP + 500, 30), (50, 0), (10, 150)):
        await idle.sql(
            """INSERT INTO job_events (job_id, at, action, key_id)
            SELECT job, now() - (n <= $1)::integer * interval '15d', 'edited', 'k'
            FROM gen_random_uuid() job, generate_series(1, $1::integer + $2) n ORDER BY n""",
            *(old, recent),
        )
    await do(idle, "job_events")
    rows = await idle.sql(
        """SELECT count(*), count(*) FILTER (WHERE at > now() - interval '1d')
        FROM job_events GROUP BY job_id ORDER BY 1"""
    )
    assert list(map(tuple, rows)) == [(50, 0), (100, 30), (150, 150)]


@pytest.mark.parametrize(
    ("chore", "table", "row", "gone", "kept"),
    [
        ("idempotency_keys", "idempotency_keys", "'acme', n, '', NULL, at", "1s", "-1h"),
        ("stats", "stats", "at, 'acme', n, 0, 0, 0, 0, 0, '{}'", "26h", "24h"),
        ("stats", "lateness_periods", "at, 'acme', n, '{}', '{}'", "26h", "24h"),
        ("departed", "nodes", "n, '{}', 0, 0, at, at, 6", "2h", "1min"),
        ("departed", "executors", "n, '{}', 1, at, at", "2h", "1min"),
    ],
)
async def test_expired_rows_go_however_many_they_are(idle, chore, table, row, gone, kept):
    await idle.sql(
        f"""INSERT INTO {table} SELECT {row} FROM generate_series(1, {2 * STEP + 10}) n, LATERAL (
            SELECT now() - CASE WHEN n <= 3 THEN interval '{kept}' ELSE '{gone}' END) t (at)"""
    )
    await do(idle, chore)
    assert await count(idle, table) == 3


async def test_events_that_pile_up_for_an_alert_are_summed(tw, receiver):
    await tw.put("/v1/alerts/ops", {"target": receiver.url, "on": ["failed", "skipped"]})
    # The node's own janitor could have the alert locked, and this one would pass it over.
    await tw.stop_nodes()
    await tw.sql(
        f"""INSERT INTO alert_events (tenant, alert, kind, count, samples)
        SELECT 'acme', 'ops', kind, 2, '[]'
        FROM generate_series(1, {2 * STEP}), unnest('{{failed,skipped}}'::text[]) kind"""
    )
    await do(tw, "alert_events")
    assert await count(tw, "alert_events") <= STEP
    sums = await tw.sql("SELECT kind, sum(count) FROM alert_events GROUP BY kind")
    assert dict(map(tuple, sums)) == {"failed": 4 * STEP, "skipped": 4 * STEP}


async def test_fires_is_vacuumed_once_dead_rows_pile_up(idle):
    await idle.sql("ALTER TABLE fires SET (autovacuum_enabled = false)")
    vacuumed = (
        "SELECT FROM pg_stat_user_tables WHERE relid = 'fires'::regclass AND vacuum_count > 0"
    )
    await do(idle, "vacuum")
    assert not await idle.sql(vacuumed)
    await idle.sql(
        f"""INSERT INTO fires (job_id, scheduled_for, due_at, state, origin, bucket, lane)
        SELECT gen_random_uuid(), now(), now(), 'held', 'schedule', 0, 'acme mail'
        FROM generate_series(1, {vacuum.DEAD_ROWS + 1})"""
    )
    await idle.sql("DELETE FROM fires")
    await idle.start_node()
    await eventually(lambda: idle.sql(f"{vacuumed} AND n_dead_tup = 0"))


async def test_one_janitor_works_at_a_time_and_another_follows_a_dead_one(idle):
    first, second = (Janitor(idle.db, idle.settings(), name, None) for name in "ab")
    running = [Running(first.run, first)]
    try:
        await eventually(lambda: first.on_duty)
        assert not await second._has_duty()
        running.append(Running(second.run, second))
        await running[0].kill()
        await idle.sql("UPDATE duties SET lease_until = now()")
        await eventually(lambda: second.on_duty)
    finally:
        for each in running:
            await each.kill()


async def test_a_broken_chore_stops_neither_the_others_nor_the_node(idle, caplog):
    await idle.sql("ALTER TABLE idempotency_keys RENAME TO moved")
    await add_history(idle, days_ago(20))
    node = await idle.start_node()
    await eventually(lambda: "idempotency_keys" in node.subject.janitor.failing)
    await eventually(lambda: is_dropped(idle, days_ago(20)))
    assert "the chore `idempotency_keys` failed" in caplog.text
    assert (await idle.get("/readyz"))["ready"]
