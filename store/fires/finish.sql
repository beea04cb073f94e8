-- name: lock_failed
SELECT c.fence, f.*, j.*, now()
FROM unnest(:job_id::uuid[], :scheduled_for::timestamptz[], :fence::bigint[])
    AS c (job_id, scheduled_for, fence),
LATERAL (
    SELECT attempts, losses, excused, misfits, coalesce(notice >= 'dropped', false) AS dropped
    FROM fires
    WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
      AND started_at IS NOT NULL
    FOR UPDATE
) f, LATERAL (
    SELECT lane, status = 'PAUSED' AS paused, max_retries,
        date_part('epoch', backoff_initial) AS initial, backoff_factor AS factor,
        date_part('epoch', backoff_max) AS longest
    FROM jobs WHERE id = c.job_id LIMIT 1) j;
