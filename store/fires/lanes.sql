-- name: sweep
WITH RECURSIVE lanes (lane) AS (
    (SELECT lane FROM fires WHERE state = :state::text::fire_state AND lane > :after AND lane < '~'
     ORDER BY lane LIMIT 1)
    UNION ALL
    SELECT following.lane FROM lanes, LATERAL (
        SELECT lane FROM fires
        WHERE state = :state::text::fire_state AND lane > lanes.lane AND lane < '~'
        ORDER BY lane LIMIT 1) following
)
SELECT lane, (
    SELECT due_at FROM fires
    WHERE state = :state::text::fire_state AND lane = lanes.lane
      AND due_at BETWEEN '-infinity' AND now() + :horizon::interval
      AND bucket BETWEEN :first_bucket AND :last_bucket
      AND coalesce(least(missed_at, start_by) > now(), true)
    ORDER BY due_at LIMIT 1) AS due_at
FROM lanes LIMIT :most;

-- name: first_due
SELECT lane, (
    SELECT due_at FROM fires
    WHERE state = :state::text::fire_state AND lane = lanes.lane
      AND due_at BETWEEN lanes.since AND now() + :horizon::interval
      AND bucket BETWEEN :first_bucket AND :last_bucket
      AND coalesce(least(missed_at, start_by) > now(), true)
    ORDER BY due_at LIMIT 1) AS due_at
FROM unnest(:lanes::text[], :since::timestamptz[]) AS lanes (lane, since);

-- name: leased_by_lane
SELECT lane, count(*) FROM fires WHERE state = 'leased' GROUP BY lane;

-- name: backlog_in
SELECT lanes.lane, f.*, 0 AS running FROM unnest(:lanes::text[]) AS lanes (lane), LATERAL (
    SELECT count(*) AS due, min(due_at) AS oldest FROM fires
    WHERE state = 'pending' AND lane = lanes.lane AND due_at <= now()
      AND bucket BETWEEN :first_bucket AND :last_bucket) f;

-- name: backlog_of
-- The tenant's lanes lie between `low` and `high`.
WITH RECURSIVE lanes (state, lane) AS (
    SELECT wanted, first.lane FROM unnest('{pending,head}'::fire_state[]) AS wanted, LATERAL (
        SELECT lane FROM fires WHERE state = wanted AND lane > :low AND lane < :high
        ORDER BY lane LIMIT 1) first
    UNION ALL
    SELECT lanes.state, following.lane FROM lanes, LATERAL (
        SELECT lane FROM fires WHERE state = lanes.state AND lane > lanes.lane AND lane < :high
        ORDER BY lane LIMIT 1) following
)
SELECT lanes.lane, f.*, 0 AS running FROM lanes, LATERAL (
    SELECT count(*) AS due, min(due_at) AS oldest FROM (
        SELECT due_at FROM fires
        WHERE state = lanes.state AND lane = lanes.lane AND due_at <= now()
        ORDER BY due_at LIMIT :most) due) f
UNION ALL
SELECT lane, count(*) - count(started_at), min(due_at) FILTER (WHERE started_at IS NULL),
    count(started_at)
FROM fires WHERE state = 'leased' AND lane > :low AND lane < :high GROUP BY lane;

-- name: overdue_by_task
SELECT split_part(lane, ' ', 2) AS task, count(*) FROM fires f
WHERE state = 'leased' AND lane > :low AND lane < :high AND started_at < now() - interval '1s'
  AND (SELECT is_overdue(started_at, timeout, notice, updated_at, lease) FROM jobs WHERE id = f.job_id)
GROUP BY task;
