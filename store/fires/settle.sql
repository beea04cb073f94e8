-- name: lock_due_heads
SELECT f.job_id::text, f.scheduled_for, f.due_at, f.remaining, f.bucket, j.*, now()
FROM unnest(:lanes::text[], :since::timestamptz[], :most::integer[]) AS wanted (lane, since, most),
LATERAL (
    SELECT job_id, scheduled_for, due_at, remaining, bucket FROM fires
    WHERE state = 'head' AND lane = wanted.lane AND due_at BETWEEN wanted.since AND now()
      AND bucket BETWEEN :first_bucket AND :last_bucket
    ORDER BY due_at LIMIT wanted.most FOR UPDATE SKIP LOCKED
) f, LATERAL (
    SELECT lane, schedule, anchor, catch_up, overlap, deadline FROM jobs WHERE id = f.job_id
    FOR NO KEY UPDATE SKIP LOCKED) j;

-- name: lock_heads_of
SELECT f.job_id::text, f.scheduled_for, f.due_at, f.remaining, f.bucket, j.*, now() FROM (
    SELECT job_id, scheduled_for, due_at, remaining, bucket FROM fires
    WHERE job_id = ANY (:job_ids::uuid[]) AND state::text = 'head' AND scheduled_for <= now()
    FOR UPDATE
) f, LATERAL (
    SELECT lane, schedule, anchor, catch_up, overlap, deadline FROM jobs WHERE id = f.job_id
    LIMIT 1) j;

-- name: other_fires
SELECT job_id::text,
    count(*) FILTER (WHERE attempts = 0 AND origin = 'schedule' AND state <> 'head') AS waiting,
    max(attempts) > 0 AS busy
FROM fires WHERE job_id = ANY (:job_ids::uuid[]) GROUP BY fires.job_id;
