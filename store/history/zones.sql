-- name: schedules_of
SELECT j.* FROM unnest(:job_ids::uuid[]) AS wanted (job_id), LATERAL (
    SELECT id::text, schedule FROM jobs WHERE id = wanted.job_id LIMIT 1) j;
