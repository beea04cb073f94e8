-- name: lock_failed
-- An executor that is lost sends no last note, so the notes are dated here: they must stay for as
-- long as the run does.
WITH failed AS MATERIALIZED (
    SELECT c.job_id, c.fence, f.*, j.*, now()
    FROM unnest(:job_id::uuid[], :scheduled_for::timestamptz[], :fence::bigint[])
        AS c (job_id, scheduled_for, fence),
    LATERAL (
        SELECT attempts, losses, excused, misfits, coalesce(notice >= 'dropped', false) AS dropped
        FROM fires
        WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
          AND started_at IS NOT NULL
        FOR UPDATE
    ) f, LATERAL (
        SELECT lane, status = 'PAUSED' AS paused, status = 'CANCELLED' AS cancelled, max_retries,
            date_part('epoch', backoff_initial) AS initial, backoff_factor AS factor,
            date_part('epoch', backoff_max) AS longest
        FROM jobs WHERE id = c.job_id LIMIT 1) j
), dated AS (
    UPDATE run_notes SET noted_at = statement_timestamp() WHERE ctid = ANY (ARRAY(
        SELECT n.ctid FROM failed, LATERAL (
            SELECT ctid FROM run_notes WHERE job_id = failed.job_id AND run_id = failed.fence
              AND coalesce(noted_at < now()) LIMIT 1) n))
)
SELECT fence, attempts, losses, excused, misfits, dropped, lane, paused, cancelled, max_retries,
    initial, factor, longest, now
FROM failed;
