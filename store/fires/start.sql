-- name: start
-- Each claim names, by its place in `tokens`, `workers` and `leases`, the request that asks for it.
-- It gives the places of the claims that it grants, from 1. A lane's fourth part is its limit.
WITH granted AS (
    UPDATE fires SET started_at = statement_timestamp(), attempts = attempts + 1,
        token = (:tokens::bigint[])[c.request], worker_id = (:workers::text[])[c.request],
        lease = (:leases::float8[])[c.request],
        lease_until = statement_timestamp() + (:leases::float8[])[c.request] * interval '1s'
    FROM unnest(:job_ids::text::uuid[], :fences::text::bigint[], :requests::text::integer[])
        WITH ORDINALITY AS c (job_id, fence, request, place),
    LATERAL (
        SELECT ctid FROM fires
        WHERE state = 'leased' AND fence = c.fence AND coalesce(job_id = c.job_id)
          AND started_at IS NULL AND coalesce(start_by > now(), true)
          AND (:limited OR split_part(lane, ' ', 4) = '')
          AND coalesce(NOT EXISTS (SELECT FROM holds_on(lane)))
        FOR UPDATE SKIP LOCKED) f
    WHERE fires.ctid = f.ctid
    RETURNING lane, place, attempts, date_part('epoch', started_at - due_at) AS lateness
)
SELECT lane, array_agg(place) AS places,
    coalesce(array_agg(lateness) FILTER (WHERE attempts = 1), '{}') AS lateness
FROM granted GROUP BY lane;

-- name: renew
UPDATE fires SET lease_until = now() + lease * interval '1s'
FROM unnest(:job_id::uuid[], :scheduled_for::timestamptz[], :fence::bigint[])
    AS c (job_id, scheduled_for, fence),
LATERAL (
    SELECT ctid FROM fires
    WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
      AND started_at IS NOT NULL
    FOR UPDATE SKIP LOCKED) f
WHERE fires.ctid = f.ctid
RETURNING c.fence, notice = 'aborted' AS aborted;

-- name: vouch
-- Renews all of a worker's leases, and gives its attempts: the aborted, then by their timeout's end.
WITH own AS MATERIALIZED (
    SELECT job_id, scheduled_for, fence, lane, started_at, notice FROM leases
    WHERE worker_id = :worker_id
), renewed AS (
    UPDATE fires SET lease_until = now() + lease * interval '1s'
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM fires WHERE state = 'leased' AND fence = ANY (ARRAY(SELECT fence FROM own))
        FOR UPDATE SKIP LOCKED))
)
SELECT job_id::text, scheduled_for, fence, split_part(lane, ' ', 2) AS task,
    date_part('epoch', timeout) AS timeout, date_part('epoch', now() - started_at) AS running_for,
    coalesce(notice = 'aborted', false) AS aborted
FROM own, LATERAL (SELECT timeout FROM jobs WHERE id = own.job_id LIMIT 1) j
ORDER BY aborted DESC, started_at + j.timeout LIMIT :most;
