-- name: read_details
-- Stops after the run at which the logs add up to `most_bytes`. Measuring a log does not read it.
SELECT (SELECT name FROM jobs WHERE id = r.job_id) AS job_name, fraction, message, log, log_bytes
FROM (
    SELECT r.job_id, place, n.*,
        sum(length(log)) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS before
    FROM unnest(:job_ids::uuid[], :run_ids::bigint[]) WITH ORDINALITY AS r (job_id, run_id, place)
    LEFT JOIN LATERAL (
        SELECT fraction, message, log, log_bytes FROM run_notes
        WHERE job_id = r.job_id AND run_id = r.run_id LIMIT 1) n ON true
) r
WHERE coalesce(before, 0) < :most_bytes ORDER BY place;
