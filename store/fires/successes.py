"""Records the commonest ending at half the cost of `endings.record`, and with the same effect.

That is the success of a job's earliest fire, where no other fire waits for it and no alert can
follow from it. Whatever else it is given, it leaves as it was.
"""

from collections.abc import Sequence

from ...domain.wire import Report
from ..database import Session, columns

# A locked row keeps its address until the commit. A job that is passed over gives a NULL.
_LOCK = """
SELECT ARRAY(
    SELECT (SELECT ctid FROM jobs WHERE id = job_id AND overlap = 'allow' AND NOT failing
            FOR NO KEY UPDATE SKIP LOCKED)
    FROM unnest($1::uuid[]) AS job_id)::text
"""

_RECORD = """
WITH ended AS (
    DELETE FROM fires f USING (
        SELECT e.*, ARRAY(
            SELECT ctid FROM fires WHERE job_id = e.job_id ORDER BY scheduled_for LIMIT 2
        ) AS earliest
        FROM unnest($1::uuid[], $2::bigint[], $3::text[], $4::text::tid[])
            AS e (job_id, fence, result, address)
        WHERE address IS NOT NULL OFFSET 0) e
    WHERE f.ctid = e.earliest[1] AND f.fence = e.fence AND f.started_at IS NOT NULL
    RETURNING f.job_id, f.fence, scheduled_for, started_at, attempts, lane, worker_id, e.result,
        split_part(lane, ' ', 2) AS task, e.address, cardinality(e.earliest) = 1 AS was_last
), history AS (
    INSERT INTO job_runs (job_id, id, scheduled_for, started_at, finished_at, occurrences, attempt,
                          status, result_truncated, tenant, task, worker_id, result)
    SELECT job_id, fence, scheduled_for, started_at, statement_timestamp(), 1, attempts,
        'SUCCEEDED', false, split_part(lane, ' ', 1), task, worker_id, result
    FROM ended
), concluded AS (
    UPDATE jobs j SET last_status = 'SUCCEEDED', attempts = e.attempts,
        last_run = ROW(e.fence, e.task, e.scheduled_for, e.started_at, statement_timestamp(),
            e.attempts, 'SUCCEEDED', 1, e.worker_id, e.result, false, NULL, NULL)::run,
        status = CASE WHEN e.was_last AND j.finished_at IS NULL THEN 'SUCCEEDED' ELSE j.status END,
        holds_name = j.holds_name AND NOT (e.was_last AND j.finished_at IS NULL),
        finished_at = coalesce(j.finished_at, CASE WHEN e.was_last THEN statement_timestamp() END)
    FROM ended e WHERE j.ctid = e.address
)
SELECT lane, array_agg(fence) FROM ended GROUP BY lane
"""


async def record_successes(session: Session, reports: Sequence[Report]) -> set[int]:
    """Within a transaction. Gives the fences that it has recorded."""
    plain = [
        (job_id, fence, outcome.result)
        for job_id, _, fence, outcome in reports
        if outcome.status == "SUCCEEDED"
        and not (outcome.result_truncated or outcome.error or outcome.error_code)
    ]
    if not plain:
        return set()
    job_ids, fences, results = columns(plain, 3)
    addresses = await session.fetchval(_LOCK, job_ids)
    recorded: set[int] = set()
    for lane, ended in await session.fetch(_RECORD, job_ids, fences, results, addresses):
        recorded.update(ended)
        session.tallies[lane].count_outcome("SUCCEEDED", len(ended))
        session.news.ended[lane] = session.news.ended.get(lane, 0) + len(ended)
    return recorded
