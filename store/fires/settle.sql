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

-- name: is_crowded
SELECT true FROM fires
WHERE fence IS NULL AND state = 'head' AND due_at = :at
  AND bucket BETWEEN :first_bucket AND :last_bucket
OFFSET :crowd - 1 LIMIT 1;

-- name: lock_coming_heads
-- Gives them as they will be at their time.
SELECT f.job_id::text, f.scheduled_for, f.due_at, f.remaining, f.bucket, j.*, f.due_at AS now FROM (
    SELECT job_id, scheduled_for, due_at, remaining, bucket FROM fires
    WHERE fence IS NULL AND state = 'head' AND due_at = :at
      AND (lane, bucket) >= (:lane::text, :bucket::smallint)
      AND bucket BETWEEN :first_bucket AND :last_bucket
      AND NOT may_take_turns AND coalesce(scheduled_for = due_at)
    ORDER BY lane, bucket LIMIT :most FOR UPDATE SKIP LOCKED
) f, LATERAL (
    SELECT lane, schedule, anchor, catch_up, overlap, deadline FROM jobs WHERE id = f.job_id
    FOR NO KEY UPDATE SKIP LOCKED) j;

-- name: unsettle
WITH early AS (
    SELECT f.ctid AS address, head.ctid AS successor, head.remaining + 1 AS remaining
    FROM unnest(:job_ids::uuid[]) AS job (id), LATERAL (
        SELECT ctid, remaining FROM fires WHERE job_id = job.id AND coalesce(state = 'head')
        ORDER BY scheduled_for DESC LIMIT 1 FOR UPDATE
    ) head, LATERAL (
        SELECT ctid FROM fires
        WHERE job_id = job.id AND scheduled_for > statement_timestamp()
          AND coalesce(state = 'pending') AND origin = 'schedule' AND attempts = 0
        ORDER BY scheduled_for DESC LIMIT 1 FOR UPDATE) f
), removed AS (
    DELETE FROM fires USING early WHERE fires.ctid = successor
)
UPDATE fires SET state = 'head', remaining = early.remaining, missed_at = NULL, start_by = NULL
FROM early WHERE fires.ctid = address
RETURNING lane, due_at;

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
