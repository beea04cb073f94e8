"""The migration tells which jobs are failing from what earlier releases stored."""

from tests.support.requests import LATER
from tickwheel.store.migrate import migrations

UNDO = """DO $$ BEGIN
    ALTER TABLE jobs DROP COLUMN last_attempt_failed; DROP INDEX fires_retried, fires_put_off;
END $$"""

# `runs` are oldest first, and the first `expired` of them have left history.
STORE = """
WITH run AS (
    SELECT n, status, ROW(n, 't', now(), CASE WHEN started THEN now() END, now() - interval '1 ms'
        * (9 - n), $5::integer, status, 1, NULL, NULL, false, NULL, NULL)::run AS run
    FROM unnest($2::text[]) WITH ORDINALITY AS given (word, n),
        LATERAL (SELECT upper(word) AS status, word = upper(word) AS started) parts
), history AS (
    INSERT INTO job_runs (job_id, id, scheduled_for, started_at, finished_at, occurrences, attempt,
                          status, result_truncated, tenant, task)
    SELECT $1, n, now(), (run).started_at, (run).finished_at, 1, 1, status::run_status, false,
        'acme', 't'
    FROM run WHERE n > $3
)
UPDATE jobs SET failing = $4,
    (last_run, last_status) = (SELECT run, status::run_status FROM run ORDER BY n DESC LIMIT 1),
    last_failure = (
        SELECT run FROM run WHERE status IN ('FAILED', 'TIMED_OUT') ORDER BY n DESC LIMIT 1)
WHERE id = $1
"""

# Its runs, in lower case where nothing started; how many have expired; whether it failed for good;
# the last run's attempt; and whether it is failing.
CASES = [
    ("FAILED", 0, False, 1, True),
    ("SUCCEEDED TIMED_OUT", 0, False, 1, True),
    ("FAILED SUCCEEDED", 0, False, 2, False),
    ("skipped", 0, False, 1, False),
    ("TIMED_OUT skipped skipped", 0, False, 1, True),
    ("FAILED SUCCEEDED skipped", 0, False, 1, False),
    ("FAILED SUCCEEDED skipped", 1, False, 1, False),
    ("FAILED SUCCEEDED skipped", 2, False, 1, False),
    ("FAILED skipped", 1, True, 1, True),
    ("FAILED cancelled", 2, False, 2, True),
    ("FAILED CANCELLED", 0, False, 2, False),
]


async def test_the_latest_attempt_counts_whatever_was_skipped_since(tw):
    jobs = await tw.create_many([LATER] * len(CASES))
    await tw.stop_nodes()
    await tw.sql(UNDO)
    for job, (runs, *facts, _) in zip(jobs, CASES, strict=True):
        await tw.sql(STORE, job["jobId"], runs.split(), *facts)

    async with tw.db.transaction() as session:
        await session.execute(migrations()[11])

    await tw.start_node()
    assert [(await tw.job(job))["failing"] for job in jobs] == [case[-1] for case in CASES]
