-- name: add_dead_letters
INSERT INTO dead_letters (
    fire_id, job_id, scheduled_for, attempts, tenant, task, host, error, error_code)
SELECT * FROM unnest(
    :fire_id::uuid[], :job_id::uuid[], :scheduled_for::timestamptz[], :attempts::integer[],
    :tenant::text[], :task::text[], :host::text[], :error::text[], :error_code::text[])
ON CONFLICT (fire_id) DO UPDATE
SET failed_at = now(), attempts = excluded.attempts, task = excluded.task, host = excluded.host,
    error = excluded.error, error_code = excluded.error_code;

-- name: take_dead_letters
WITH taken AS (
    DELETE FROM dead_letters d WHERE fire_id = ANY (:fire_ids::uuid[])
      AND coalesce(failed_at < :until, true) AND NOT EXISTS (
        SELECT FROM fires WHERE job_id = d.job_id AND scheduled_for = d.scheduled_for OFFSET 0)
    RETURNING job_id, scheduled_for
)
SELECT job_id::text, scheduled_for FROM taken ORDER BY scheduled_for, taken.job_id;

-- name: discard_dead_letters
-- One that has been replayed and has failed again since it was found is another.
DELETE FROM dead_letters WHERE ctid = ANY (ARRAY(
    SELECT d.ctid
    FROM unnest(:failed_at::timestamptz[], :fire_id::uuid[]) AS found (failed_at, fire_id), LATERAL (
        SELECT ctid FROM dead_letters
        WHERE fire_id = found.fire_id AND coalesce(failed_at = found.failed_at) FOR UPDATE) d))
RETURNING true;

-- name: count_left
-- Those that a replay has not taken, though they are still the same.
SELECT count(*) FILTER (WHERE cancelled) AS cancelled,
    count(*) FILTER (WHERE NOT cancelled) AS occupied
FROM unnest(:failed_at::timestamptz[], :fire_id::uuid[]) AS found (failed_at, fire_id), LATERAL (
    SELECT (SELECT status = 'CANCELLED' FROM jobs WHERE id = d.job_id) AS cancelled
    FROM dead_letters d WHERE fire_id = found.fire_id AND coalesce(failed_at = found.failed_at)
    LIMIT 1) still;

-- name: has_dead_letter
SELECT true FROM dead_letters WHERE job_id = :job_id LIMIT 1;
