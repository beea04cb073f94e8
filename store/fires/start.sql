-- name: start
-- Each claim names, by its place in `tokens`, `workers` and `leases`, the request that asks for it.
-- The fourth part of a lane's key is its limit.
UPDATE fires SET started_at = statement_timestamp(), attempts = attempts + 1,
    token = (:tokens::bigint[])[c.request + 1], worker_id = (:workers::text[])[c.request + 1],
    lease = (:leases::float8[])[c.request + 1],
    lease_until = statement_timestamp() + (:leases::float8[])[c.request + 1] * interval '1s'
FROM unnest(:job_id::uuid[], :scheduled_for::timestamptz[], :fence::bigint[], :request::integer[])
    AS c (job_id, scheduled_for, fence, request),
LATERAL (
    SELECT ctid FROM fires
    WHERE job_id = c.job_id AND scheduled_for = c.scheduled_for AND fence = c.fence
      AND started_at IS NULL AND coalesce(start_by > now(), true)
      AND (:limited OR split_part(lane, ' ', 4) = '')
    FOR UPDATE SKIP LOCKED) f
WHERE fires.ctid = f.ctid
RETURNING c.fence, c.request, lane,
    CASE WHEN attempts = 1 THEN date_part('epoch', started_at - due_at) END AS lateness;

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
