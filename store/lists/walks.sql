-- `low` and `high` enclose the lanes of a tenant, or of one of its tasks. `lanes` names them all,
-- so that no other tenant's fires are met. It is NULL if they are too many, and then the fires are
-- read by time: those of other tenants are passed over within the index.

-- name: lanes_with_fires
SELECT DISTINCT lane FROM unnest('{head,pending,held}'::fire_state[]) AS wanted, LATERAL (
    WITH RECURSIVE found (lane) AS (
        SELECT :low::text COLLATE "C"
        UNION ALL
        SELECT following.lane FROM found, LATERAL (
            SELECT lane FROM fires
            WHERE state <> 'leased' AND state = wanted AND lane > found.lane AND lane < :high
            ORDER BY lane LIMIT 1) following)
    SELECT lane FROM found OFFSET 1 LIMIT :most) of_state;

-- name: fires_in_order
-- The next `most` fires that have not started, after a place in the order by due time.
SELECT * FROM (
    SELECT f.* FROM unnest('{head,pending,held}'::fire_state[]) AS wanted,
        unnest(:lanes::text[]) AS own (lane), LATERAL (
        SELECT due_at, lane, bucket, job_id FROM fires
        WHERE state <> 'leased' AND state = wanted AND lane = own.lane
          AND (due_at, bucket) >= (:due_at::timestamptz, CASE
              WHEN own.lane COLLATE "C" < :lane::text THEN 32767
              WHEN own.lane = :lane THEN :bucket::smallint ELSE 0 END::smallint)
          AND coalesce((due_at, lane, bucket, job_id) > (:due_at, :lane, :bucket, :job_id))
        ORDER BY due_at, bucket FETCH FIRST (:most) ROWS WITH TIES) f
    UNION ALL
    SELECT f.* FROM unnest('{head,pending,held}'::fire_state[]) AS wanted, LATERAL (
        SELECT due_at, lane, bucket, job_id FROM fires
        WHERE :lanes IS NULL AND (
            SELECT true FROM fires
            WHERE state <> 'leased' AND state = wanted AND lane > :low AND lane < :high LIMIT 1)
          AND fence IS NULL AND state = wanted AND lane > :low AND lane < :high
          AND (due_at, lane, bucket) >= (:due_at, :lane, :bucket)
          AND coalesce((due_at, lane, bucket, job_id) > (:due_at, :lane, :bucket, :job_id))
        ORDER BY due_at, lane, bucket FETCH FIRST (:most) ROWS WITH TIES) f
    UNION ALL (
        SELECT scheduled_for, lane, bucket, job_id FROM fires
        WHERE coalesce(state = 'head' AND due_at <> scheduled_for) AND lane > :low AND lane < :high
          AND (scheduled_for, lane, bucket) >= (:due_at, :lane, :bucket)
          AND coalesce((scheduled_for, lane, bucket, job_id) > (:due_at, :lane, :bucket, :job_id))
        ORDER BY scheduled_for, lane, bucket FETCH FIRST (:most) ROWS WITH TIES)
    UNION ALL
    SELECT due_at, lane, bucket, job_id FROM leases
    WHERE started_at IS NULL AND lane > :low AND lane < :high
      AND (due_at, lane, bucket, job_id) > (:due_at, :lane, :bucket, :job_id)
) unstarted ORDER BY due_at, lane, bucket, job_id LIMIT :most;

-- name: overdue_edge
-- Where `most` due fires of one of the `states` lie behind. It reads only the index.
SELECT f.*, '7fffffff-ffff-ffff-ffff-ffffffffffff'::uuid AS job_id
FROM unnest(:states::text[]::fire_state[]) AS wanted, LATERAL (
    SELECT due_at, lane, bucket FROM fires
    WHERE fence IS NULL AND state = wanted AND lane > :low AND lane < :high
      AND (due_at, lane, bucket) > (:due_at, :lane, :bucket) AND due_at <= now()
    ORDER BY due_at, lane, bucket OFFSET :most LIMIT 1) f
ORDER BY due_at, lane, bucket LIMIT 1;

-- name: overdue_fires
-- The next `most` due fires that have not started and whose lanes pass `also`, up to an edge.
SELECT * FROM (
    SELECT f.* FROM unnest(:states::text[]::fire_state[]) AS wanted, LATERAL (
        SELECT due_at, lane, bucket, job_id FROM fires
        WHERE fence IS NULL AND state = wanted AND lane > :low AND lane < :high
          AND (due_at, lane, bucket) >= (:due_at, :lane, :bucket)
          AND (due_at, lane, bucket) <= (:edge_at, :edge_lane, :edge_bucket)
          AND coalesce((due_at, lane, bucket, job_id) > (:due_at, :lane, :bucket, :job_id))
          AND :also
        ORDER BY due_at, lane, bucket FETCH FIRST (:most) ROWS WITH TIES) f
    UNION ALL
    SELECT due_at, lane, bucket, job_id FROM leases
    WHERE started_at IS NULL AND lane > :low AND lane < :high AND :also
      AND (due_at, lane, bucket, job_id) > (:due_at, :lane, :bucket, :job_id)
      AND (due_at, lane, bucket) <= (:edge_at, :edge_lane, :edge_bucket)
) overdue ORDER BY due_at, lane, bucket, job_id LIMIT :most;

-- name: following
SELECT job_id FROM followers WHERE tenant = :tenant;

-- name: retried
SELECT job_id FROM fires WHERE retried AND lane > :low AND lane < :high;

-- name: maybe_due
-- Each job with a due fire that has not started is among these, some more than once.
SELECT f.job_id FROM unnest('{pending,head,held}'::fire_state[]) AS wanted,
    unnest(:lanes::text[]) AS own (lane), LATERAL (
    SELECT job_id FROM fires
    WHERE state <> 'leased' AND state = wanted AND lane = own.lane AND due_at <= now() OFFSET 0) f
UNION ALL
SELECT f.job_id FROM unnest('{pending,head,held}'::fire_state[]) AS wanted, LATERAL (
    SELECT job_id FROM fires
    WHERE :lanes IS NULL AND (
        SELECT true FROM fires
        WHERE state <> 'leased' AND state = wanted AND lane > :low AND lane < :high LIMIT 1)
      AND fence IS NULL AND state = wanted AND due_at <= now() AND lane > :low AND lane < :high
    OFFSET 0) f
UNION ALL
SELECT job_id FROM leases WHERE started_at IS NULL AND lane > :low AND lane < :high;

-- name: leased_jobs
SELECT ARRAY(SELECT job_id FROM leases WHERE lane > :low AND lane < :high)::text;
