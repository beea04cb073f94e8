-- `fire` is the list of the columns of an `OpenFire`.

-- name: foremost_fires
-- Those that run, then those that await a retry, then the others as they fall due.
SELECT :fire FROM fires
WHERE job_id = :job_id AND coalesce(state NOT IN ('head', 'paused_head'))
ORDER BY started_at IS NULL, attempts = 0, due_at, scheduled_for LIMIT :most;

-- name: first_retry
SELECT :fire FROM fires WHERE job_id = :job_id AND attempts > 0 AND started_at IS NULL
ORDER BY due_at LIMIT 1;

-- name: fire_at
SELECT :fire FROM fires WHERE job_id = :job_id AND scheduled_for = :scheduled_for;

-- name: lock_fire
-- A claim or a start does not take the job's lock, so it is waited for here.
SELECT :fire FROM fires WHERE job_id = :job_id AND scheduled_for = :scheduled_for FOR UPDATE;

-- name: abort_attempt
-- `is_overdue` dates an abort from the job's last change.
WITH noticed AS (
    UPDATE fires SET notice = 'aborted' WHERE job_id = :job_id AND scheduled_for = :scheduled_for
)
UPDATE jobs SET updated_at = :now WHERE id = :job_id;

-- name: time_of_fire
-- `is_it` is the condition of `is_fire`.
SELECT scheduled_for FROM fires WHERE job_id = :job_id AND :is_it LIMIT 1;

-- name: letter_of_fire
SELECT fire_id::text, job_id::text, NULL AS job_name, task AS type, scheduled_for, failed_at,
    attempts, error, error_code
FROM dead_letters WHERE fire_id = :fire_id AND coalesce(job_id = :job_id);

-- name: running_under_limit
SELECT count(*) FROM leases
WHERE lane > :low AND lane < :high AND split_part(lane, ' ', 4) = :name AND started_at IS NOT NULL;

-- name: due_in_lane
SELECT count(*) FROM (
    SELECT FROM fires WHERE state = 'pending' AND lane = :lane AND due_at <= now()
    ORDER BY due_at LIMIT :most) due;

-- name: coming_fires
-- The head, and a fire that was settled before its time.
SELECT job_id::text, scheduled_for, due_at, lane, state::text, origin::text, attempts, remaining
FROM fires
WHERE job_id = :job_id AND origin = 'schedule' AND attempts = 0
  AND coalesce(state = 'head' OR scheduled_for > now())
ORDER BY scheduled_for;
