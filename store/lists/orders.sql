-- name: next_of_head
-- A recurring job's `nextRunAt`, as `read_jobs` gives it, without reading the fires behind its head.
SELECT least(scheduled_for, (
    SELECT scheduled_for FROM fires
    WHERE job_id = :job_id AND scheduled_for > now() AND origin = 'schedule'
    ORDER BY scheduled_for LIMIT 1)) AS due_at, lane, bucket
FROM fires WHERE :status::text = 'SCHEDULED' AND job_id = :job_id AND coalesce(state = 'head')
ORDER BY scheduled_for DESC LIMIT 1;

-- name: first_fire
SELECT due_at, lane, bucket FROM fires
WHERE job_id = :job_id AND started_at IS NULL
  AND (:status::text = 'SCHEDULED' OR :if_paused::boolean AND state IN ('pending', 'leased'))
ORDER BY due_at, lane LIMIT 1;
