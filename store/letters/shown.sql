-- `zone` is the time zone of a row of `jobs`.

-- name: letters
SELECT d.*, j.* FROM unnest(:fire_ids::uuid[]) AS wanted (id), LATERAL (
    SELECT fire_id::text, job_id::text, task, host, scheduled_for, failed_at, attempts, error,
        error_code
    FROM dead_letters WHERE fire_id = wanted.id LIMIT 1
) d LEFT JOIN LATERAL (
    SELECT name AS job_name, :zone AS timezone, status::text AS job_status
    FROM jobs WHERE id = d.job_id::uuid LIMIT 1) j ON true;

-- name: replayed_fires
-- History has no index by scheduled time, so each job's runs are read once for all its fires.
WITH replayed AS MATERIALIZED (
    SELECT r.fire_id, r.job_id, r.scheduled_for, r.due_at, j.*, f.*,
        f.state IS NULL AND EXISTS (
            SELECT FROM dead_letters WHERE fire_id = r.fire_id OFFSET 0) AS is_dead
    FROM (
        SELECT * FROM replayed_fires WHERE action_id = :action_id AND part = :part LIMIT :most
    ) r LEFT JOIN LATERAL (
        SELECT name AS job_name, :zone AS timezone, status::text AS job_status
        FROM jobs WHERE id = r.job_id LIMIT 1
    ) j ON true LEFT JOIN LATERAL (
        SELECT state::text, lane, due_at <= now() AS is_due, attempts,
            started_at IS NOT NULL AS is_running
        FROM fires WHERE job_id = r.job_id AND scheduled_for = r.scheduled_for LIMIT 1) f ON true
), last_runs AS MATERIALIZED (
    SELECT ended.job_id, run.* FROM (
        SELECT job_id, array_agg(scheduled_for) AS times, min(due_at) AS since,
            min(scheduled_for) AS earliest, max(scheduled_for) AS latest
        FROM replayed WHERE state IS NULL AND NOT is_dead GROUP BY job_id
    ) ended, LATERAL (
        SELECT scheduled_for, status::text FROM job_runs
        WHERE job_id = ended.job_id AND finished_at >= since
          AND finished_at < now() + interval '1 hour'
          AND coalesce(status IN ('SUCCEEDED', 'CANCELLED')
                       AND scheduled_for BETWEEN earliest AND latest
                       AND scheduled_for = ANY (times))
        LIMIT cardinality(times)) run
)
SELECT fire_id::text, job_id::text, scheduled_for, job_name, timezone, job_status, state, lane,
    is_due, attempts, is_running, is_dead,
    coalesce((replayed.job_id, scheduled_for, 'SUCCEEDED') IN (TABLE last_runs)) AS has_succeeded,
    coalesce((replayed.job_id, scheduled_for, 'CANCELLED') IN (TABLE last_runs)) AS was_aborted
FROM replayed ORDER BY due_at;
