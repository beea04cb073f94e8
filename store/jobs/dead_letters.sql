-- name: add_dead_letters
INSERT INTO dead_letters (fire_id, job_id, scheduled_for, attempts, tenant, task, error, error_code)
SELECT * FROM unnest(
    :fire_id::uuid[], :job_id::uuid[], :scheduled_for::timestamptz[], :attempts::integer[],
    :tenant::text[], :task::text[], :error::text[], :error_code::text[])
ON CONFLICT (fire_id) DO UPDATE
SET failed_at = now(), attempts = excluded.attempts, error = excluded.error,
    error_code = excluded.error_code;

-- name: take_dead_letters
WITH taken AS (
    DELETE FROM dead_letters d WHERE fire_id = ANY (:fire_ids::uuid[]) AND NOT EXISTS (
        SELECT FROM fires WHERE job_id = d.job_id AND scheduled_for = d.scheduled_for OFFSET 0)
    RETURNING job_id, scheduled_for
)
SELECT job_id::text, scheduled_for FROM taken ORDER BY scheduled_for, taken.job_id;
