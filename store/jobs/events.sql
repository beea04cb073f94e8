-- name: add_events
INSERT INTO job_events (key_id, job_id, action, detail)
SELECT :key_id, * FROM unnest(:job_id::uuid[], :action::text[], :detail::text[]);

-- name: list_events
-- The job's own row tells of its creation, which is event 0.
SELECT * FROM (
    (SELECT id AS event_id, action, key_id AS by, at, detail FROM job_events
     WHERE job_id = :job_id AND id < :before ORDER BY id DESC LIMIT :most)
    UNION ALL
    SELECT 0, 'created', created_by, created_at, NULL FROM jobs WHERE id = :job_id AND 0 < :before
) events ORDER BY event_id DESC LIMIT :most;
