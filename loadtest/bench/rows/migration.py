"""The pause of an upgrade: `tickwheel migrate` on a database of release 0.1.0."""

import time

from loadtest.bench.results import Sheet, Target
from loadtest.bench.site import Site
from loadtest.children import RunFailed
from tickwheel.config.settings import Settings
from tickwheel.store.database import Database
from tickwheel.store.migrate import migrate, migrations

# Unfinished jobs of 2,000 tenants, each with its fire. One in ten recurs, one in four has a limit,
# and one in a hundred has a large payload, which the migration moves to another lane.
_FILL = """
WITH added AS (
    INSERT INTO jobs (id, created_at, updated_at, anchor, backoff_factor, backoff_initial,
        backoff_max, timeout, status, max_retries, holds_name, is_alert, tenant, task, overlap,
        catch_up, lane, limit_name, created_by, schedule, payload)
    SELECT ('01900000-0000-7000-8000-' || lpad(to_hex(n), 12, '0'))::uuid, now(), now(), now(), 2,
        '1s', '1h', '30s', 'SCHEDULED', 3, false, false, tenant, 'noop', 'allow', 'latest',
        tenant || ' noop  ' || coalesce(limit_name, ''), limit_name, 'bench',
        CASE WHEN n % 10 = 0 THEN '{"cron":"@yearly"}' ELSE '{"delay":"365d"}' END,
        convert_to('"' || repeat('x', CASE WHEN n % 100 = 1 THEN 10000 ELSE 100 END) || '"', 'UTF8')
    FROM generate_series(1, $1) AS n, LATERAL (
        SELECT 'tenant-' || n % 2000 AS tenant,
            CASE WHEN n % 4 = 0 THEN 'limit-' || n % 100000 END AS limit_name) named
    RETURNING id, lane, schedule
)
INSERT INTO fires (job_id, scheduled_for, due_at, state, origin, bucket, lane)
SELECT id, at, at, CASE WHEN schedule LIKE '%cron%' THEN 'head' ELSE 'pending' END::fire_state,
    'schedule', hashtext(id::text) & 255, lane
FROM added, LATERAL (
    SELECT now() + interval '365d' + (hashtext(id::text) & 65535) * interval '1s' AS at) due
"""
_FIRES = "SELECT count(*) FROM fires JOIN jobs ON id = job_id AND jobs.lane = fires.lane"


async def migration(site: Site, sheet: Sheet) -> None:
    count = site.options.count(1_000_000)
    async with site.database(None) as sql:
        site.status(f"storing {count:,} jobs as 0.1.0 does")
        await sql.execute("CREATE SCHEMA tickwheel; SET search_path = tickwheel")
        await sql.execute(migrations()[1])
        await sql.execute("CREATE TABLE migrations AS SELECT 1 AS number, now() AS applied_at")
        await sql.execute(_FILL, count)
        await sql.execute("VACUUM (ANALYZE)")
        await sql.execute("CHECKPOINT")
        site.status("migrating")
        async with Database(Settings(database_url=site.database_url)) as db:
            started = time.monotonic()
            await migrate(db)
            took = time.monotonic() - started
        sheet.add(f"migrating {count:,} jobs", took, "s", Target("under", 60))
        if (kept := await sql.fetchval(_FIRES)) != count:
            raise RunFailed(f"of {count:,} jobs, {kept:,} have their fire after the migration")
