-- name: finished_or_gone
SELECT job_id::text FROM unnest(:job_ids::text::uuid[]) AS awaited (job_id)
WHERE coalesce((SELECT finished_at IS NOT NULL FROM jobs WHERE id = job_id), true);
