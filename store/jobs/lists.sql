-- name: read_jobs
-- `definition` is the list of the columns of a job's definition.
SELECT j.*, activity.*, (SELECT task FROM holds_on(j.lane) LIMIT 1) AS hold
FROM unnest(:job_ids::uuid[]) AS wanted (job_id), LATERAL (
    SELECT id::text, tenant, status::text, version, anchor, payload, :definition,
        is_skip_by_after(last_run) AS skipped, created_at, updated_at, attempts, last_run, last_failure,
        last_attempt_failed,
        (SELECT (fraction, message, CASE WHEN :with_logs THEN log END, log_bytes) FROM run_notes
         WHERE job_id = jobs.id AND run_id = (last_run).id) AS last_run_notes,
        (SELECT (fraction, message, CASE WHEN :with_logs THEN log END, log_bytes) FROM run_notes
         WHERE job_id = jobs.id AND run_id = (last_failure).id) AS last_failure_notes
    FROM jobs WHERE id = wanted.job_id AND coalesce(tenant = :tenant) LIMIT 1
) j, LATERAL (
    SELECT max(attempts) FILTER (WHERE started_at IS NOT NULL) AS running_attempt,
        bool_or(state = 'leased') AS leased,
        CASE WHEN bool_or(state = 'head') THEN min(scheduled_for) FILTER (
            WHERE state = 'head' OR origin = 'schedule' AND scheduled_for > now()) END AS head_at,
        min(due_at) FILTER (WHERE started_at IS NULL) AS next_due_at,
        min(due_at) FILTER (WHERE state IN ('head', 'pending', 'leased') AND started_at IS NULL)
            AS free_due_at,
        bool_or(state = 'held' AND due_at <= now()) AS held,
        bool_or(attempts > 0 AND started_at IS NULL) AS retrying,
        bool_or(is_overdue(started_at, j.timeout, notice, j.updated_at, lease)) AS overdue,
        now()
    FROM fires WHERE job_id = wanted.job_id) activity;

-- name: rarest_label
SELECT wanted AS label, (
    SELECT count(*) FROM (
        SELECT FROM job_labels WHERE tenant = :tenant AND label = wanted LIMIT :most) some_jobs
) AS jobs
FROM unnest(:labels::text[]) AS wanted ORDER BY jobs LIMIT 1;
