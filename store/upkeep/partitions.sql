-- name: partition_names
SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = 'job_runs'::regclass;

-- name: take_turn
SELECT pg_advisory_xact_lock('job_runs'::regclass::oid::bigint);

-- name: day_of
SELECT (now() - :ago::interval)::date;

-- name: age_of
SELECT now() - timezone('UTC', :day::date::timestamp);

-- name: read_day
-- `partition` is the name of the day's table.
SELECT tenant, job_id::text, id, task, scheduled_for, started_at, finished_at, attempt,
    status::text, occurrences, worker_id, result, result_truncated, error, error_code
FROM :partition r
WHERE (r.job_id, finished_at, id) > (:job_id, :finished_at, :id)
ORDER BY r.job_id, finished_at, id LIMIT 1000;
