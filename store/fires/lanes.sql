-- name: sweep
-- Going on after a time and a lane skips the rest of that lane's fires at that instant.
SELECT lane, min(due_at) AS first, max(due_at) AS last, count(*) AS fires FROM (
    SELECT due_at, lane FROM fires
    WHERE fence IS NULL AND state = :state::text::fire_state
      AND (due_at, lane) > (:due_at::timestamptz, :lane::text) AND due_at <= :until
      AND bucket BETWEEN :first_bucket AND :last_bucket
    ORDER BY due_at, lane LIMIT :most) found
GROUP BY lane;

-- name: first_due
SELECT lane, (
    SELECT due_at FROM fires
    WHERE state <> 'leased' AND state = :state::text::fire_state AND lane = lanes.lane
      AND due_at BETWEEN lanes.since AND now() + :horizon::interval
      AND bucket BETWEEN :first_bucket AND :last_bucket
      AND coalesce(least(missed_at, start_by) > now(), true)
    ORDER BY due_at LIMIT 1) AS due_at,
    (SELECT task FROM holds_on(lane) LIMIT 1) AS hold
FROM unnest(:lanes::text::text[], :since::text::timestamptz[]) AS lanes (lane, since);

-- name: leased_by_lane
SELECT lane, count(started_at) AS running, count(*) - count(started_at) AS claimed FROM leases
GROUP BY lane;
