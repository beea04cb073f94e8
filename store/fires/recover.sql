-- name: find_trouble
-- Locks nothing, so that an idle node writes nothing.
SELECT
    bool_or(started_at IS NULL AND (lease_until < now() OR start_by <= now()
        OR split_part(lane, ' ', 2) <> ALL (:live_tasks::text[]))) AS claims,
    bool_or(started_at IS NULL AND lease >= :stalled::float8) AS stalled,
    bool_or(started_at IS NOT NULL AND lease_until < now()) AS leases
FROM leases;

-- name: any_expired
SELECT true FROM fires WHERE least(missed_at, start_by) <= now() AND fence IS NULL
ORDER BY least(missed_at, start_by) LIMIT 1;

-- name: hurry_claims
UPDATE fires SET lease = :lease, lease_until = now()
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM fires
    WHERE state = 'leased' AND fence = ANY (ARRAY(SELECT fence FROM leases))
      AND bucket BETWEEN :first_bucket AND :last_bucket AND started_at IS NULL
    FOR UPDATE SKIP LOCKED));

-- name: shorten_gaps
UPDATE fires SET lease_until = now() + :gap::float8 * interval '1s'
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM fires
    WHERE state = 'leased' AND fence = ANY (ARRAY(SELECT fence FROM leases))
      AND bucket BETWEEN :first_bucket AND :last_bucket AND started_at IS NULL
      AND lease_until > now() + :gap * interval '1s'
      AND split_part(lane, ' ', 2) = ANY (:tasks::text[])
    FOR UPDATE SKIP LOCKED));

-- name: revisit_claims
-- Gives what `claim` gives, and whether there is any point in publishing it again.
WITH leased AS (
    UPDATE fires SET lease = least(lease * 2, :longest_lease),
        lease_until = now() + lease * interval '1s'
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM fires
        WHERE state = 'leased' AND fence = ANY (ARRAY(SELECT fence FROM leases))
          AND bucket BETWEEN :first_bucket AND :last_bucket
          AND started_at IS NULL AND (lease_until < now() OR start_by <= now()
              OR split_part(lane, ' ', 2) <> ALL (:live_tasks::text[]))
        LIMIT :most FOR UPDATE SKIP LOCKED))
    RETURNING job_id, scheduled_for, fence, lane, due_at, attempts, losses, excused, start_by
)
SELECT job_id::text, scheduled_for, fence, lane, due_at, attempts, losses, j.*,
    coalesce(start_by <= now(), false) OR split_part(lane, ' ', 2) <> ALL (:live_tasks) AS hopeless
FROM leased, LATERAL (
    SELECT CASE WHEN octet_length(payload) <= 8192 THEN payload END AS payload,
        date_part('epoch', timeout) AS timeout, target, method, headers, traceparent,
        payload_is_body, signing_secret,
        leased.attempts - leased.excused - leased.losses >= max_retries AS last_attempt
    FROM jobs WHERE id = leased.job_id LIMIT 1) j
ORDER BY lane, due_at, scheduled_for;

-- name: unpulled_tasks
WITH leased AS MATERIALIZED (
    SELECT worker_id, count(*) AS fires,
        array_agg(DISTINCT split_part(lane, ' ', 2)) FILTER (
            WHERE started_at IS NULL AND lease >= :lease::float8
              AND bucket BETWEEN :first_bucket AND :last_bucket) AS stalled
    FROM leases GROUP BY worker_id
)
SELECT task FROM leased, unnest(stalled) AS task
WHERE EXISTS (
    SELECT FROM executors e
    WHERE lease_until > now() AND task = ANY (tasks)
      AND concurrency > coalesce((SELECT fires FROM leased WHERE worker_id = e.id), 0));

-- name: lock_lost
SELECT job_id::text, scheduled_for, fence, worker_id FROM fires
WHERE state = 'leased' AND fence = ANY (ARRAY(SELECT fence FROM leases))
  AND started_at IS NOT NULL AND lease_until < now() AND lease <= :healthy_for::float8
LIMIT :most FOR UPDATE SKIP LOCKED;

-- name: lock_expired
SELECT f.job_id::text, f.scheduled_for, coalesce(f.start_by <= now(), false) AS past_deadline
FROM (
    SELECT job_id, scheduled_for, start_by FROM fires
    WHERE least(missed_at, start_by) <= now() AND fence IS NULL
      AND coalesce(bucket BETWEEN :first_bucket AND :last_bucket)
    ORDER BY least(missed_at, start_by) LIMIT :most FOR UPDATE SKIP LOCKED
) f, LATERAL (SELECT FROM jobs WHERE id = f.job_id FOR NO KEY UPDATE SKIP LOCKED) j;
